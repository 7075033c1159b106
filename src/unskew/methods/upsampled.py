"""Nguyen et al.'s combinations of a loss for the geometric skew with upsampling for the statistical skew."""

from unskew.methods.group_dro import GroupDROMethod
from unskew.methods.margin_scaling import MarginScalingMethod
from unskew.methods.registry import register_method
from unskew.methods.upsample import Upsample


@register_method
class UpsampledMarginScaling(MarginScalingMethod, Upsample):
    """Apply margin scaling to upsampled groups."""

    name = "margin-scaling+upsample"


@register_method
class UpsampledGroupDRO(GroupDROMethod, Upsample):
    """Apply group DRO to upsampled groups."""

    name = "group-dro+upsample"
