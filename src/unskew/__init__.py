"""unskew finds the shortcut an image model leans on, and trains one that doesn't."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from unskew.errors import UnskewError
from unskew.lazy import exports

if TYPE_CHECKING:
    from unskew.commands.audit import audit
    from unskew.commands.compare import compare, train
    from unskew.commands.demo import demo
    from unskew.commands.discover import discover
    from unskew.commands.export import export
    from unskew.commands.inspect import inspect
    from unskew.commands.load import load
    from unskew.commands.predict import predict
    from unskew.commands.pretrain import pretrain
    from unskew.commands.report import report
    from unskew.commands.reproduce import reproduce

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
    audit="commands.audit",
    compare="commands.compare",
    demo="commands.demo",
    discover="commands.discover",
    export="commands.export",
    inspect="commands.inspect",
    load="commands.load",
    predict="commands.predict",
    pretrain="commands.pretrain",
    report="commands.report",
    reproduce="commands.reproduce",
    train="commands.compare",
)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
