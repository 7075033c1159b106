"""Every method's name, and the attribute labels that it needs. No torch here."""

from typing import Literal

Needs = Literal["train", "validation", "none", "optional"]

AS_IS = "as-is"  # the user's own model
ERM = "erm"
THRESHOLDED = "erm+threshold"  # ERM's model, with the threshold that is best on validation

# "optional" uses the attributes that there are, and else the classes. "none" is given none, in selection either.
NEEDS: dict[str, Needs] = {
    AS_IS: "optional",
    ERM: "optional",
    THRESHOLDED: "optional",
    "upsample": "optional",
    "downsample": "optional",
    "margin-scaling": "train",
    "group-dro": "train",
    "margin-scaling+upsample": "train",
    "group-dro+upsample": "train",
    "logit-adjustment": "train",
    "dfr": "validation",
    "jtt": "none",
    "afr": "none",
}
ON_GROUPS = tuple(name for name, needs in NEEDS.items() if needs in ("train", "validation") or name.endswith("sample"))
SOURCES = ("xrm", "glance")  # of inferred groups, as in xrm+group-dro
NEEDS |= {f"{source}+{name}": "none" for source in SOURCES for name in ON_GROUPS}

# `compare` runs these on inferred groups unless others are asked for.
USUAL_ON_INFERRED = ("downsample", "group-dro", "logit-adjustment")


def parts(name: str) -> tuple[str | None, str]:
    """A method's source of inferred groups, if it has one, and the rest of its name."""
    source, _, rest = name.partition("+")
    return (source, rest) if source in SOURCES else (None, name)
