"""unskew finds the shortcut an image model leans on, and trains one that doesn't."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from unskew.errors import UnskewError
from unskew.lazy import exports

if TYPE_CHECKING:
    from unskew.study.auditing import audit
    from unskew.study.discovering import discover
    from unskew.study.exporting import export
    from unskew.study.inspection import inspect
    from unskew.study.loading import load
    from unskew.study.papers.reproducing import reproduce
    from unskew.study.predicting import predict
    from unskew.study.pretraining import pretrain
    from unskew.study.reporting import report
    from unskew.study.supervised import compare, train
    from unskew.study.touring import demo

__all__ = [
    "UnskewError",
    "audit",
    "compare",
    "demo",
    "discover",
    "export",
    "inspect",
    "load",
    "predict",
    "pretrain",
    "report",
    "reproduce",
    "train",
]
__version__ = version("unskew")
__getattr__ = exports(
    __name__,
    audit="study.auditing",
    compare="study.supervised",
    demo="study.touring",
    discover="study.discovering",
    export="study.exporting",
    inspect="study.inspection",
    load="study.loading",
    predict="study.predicting",
    pretrain="study.pretraining",
    report="study.reporting",
    reproduce="study.papers.reproducing",
    train="study.supervised",
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
