"""unskew finds the shortcut an image model leans on, and trains one that doesn't."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from unskew.errors import UnskewError
from unskew.lazy import exports

if TYPE_CHECKING:
    from unskew.commands.annotate import annotate
    from unskew.commands.audit import audit
    from unskew.commands.compare import compare
    from unskew.commands.demo import demo
    from unskew.commands.discover import discover
    from unskew.commands.explain import explain
    from unskew.commands.export import export
    from unskew.commands.inspect import inspect
    from unskew.commands.load import load
    from unskew.commands.predict import predict
    from unskew.commands.pretrain import pretrain
    from unskew.commands.report import report
    from unskew.commands.reproduce import reproduce
    from unskew.commands.scan import scan
    from unskew.commands.train import train
    from unskew.data.dataset import Data
    from unskew.engine.sources import Batch
    from unskew.estimator import RobustClassifier, worst_group_accuracy
    from unskew.methods.base import Attributes, Method
    from unskew.methods.registry import register_method
    from unskew.selection.data import TrainingData

__all__ = [
    "Attributes",
    "Batch",
    "Data",
    "Method",
    "RobustClassifier",
    "TrainingData",
    "UnskewError",
    "annotate",
    "audit",
    "compare",
    "demo",
    "discover",
    "explain",
    "export",
    "inspect",
    "load",
    "predict",
    "pretrain",
    "register_method",
    "report",
    "reproduce",
    "scan",
    "train",
    "worst_group_accuracy",
]
__version__ = version("unskew")
_CORE = {
    "Attributes": "methods.base",
    "Batch": "engine.sources",
    "Data": "data.dataset",
    "Method": "methods.base",
    "RobustClassifier": "estimator",
    "TrainingData": "selection.data",
    "register_method": "methods.registry",
    "worst_group_accuracy": "estimator",
}
__getattr__ = exports(__name__, **{name: _CORE.get(name, f"commands.{name}") for name in __all__})


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
