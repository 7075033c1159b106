"""Loss functions. Each is an `nn.Module` that works in any training loop."""

from unskew.objectives.group_dro import GroupDRO
from unskew.objectives.ifm import IFM
from unskew.objectives.logit_adjustment import LogitAdjustment
from unskew.objectives.margin_scaling import MarginScaling
from unskew.objectives.nt_xent import NTXent

__all__ = ["IFM", "GroupDRO", "LogitAdjustment", "MarginScaling", "NTXent"]
