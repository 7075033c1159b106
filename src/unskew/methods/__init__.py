"""The methods, one per file. Importing a method's module registers it, and results list them in this order."""

from unskew.methods import (  # noqa: F401, I001
    as_is,
    erm,
    upsample,
    downsample,
    margin_scaling,
    group_dro,
    upsampled,
    logit_adjustment,
    balanced_adjustment,
    lisa,
    erase,
    dfr,
    jtt,
    afr,
    lff,
)
