"""Public names that are imported on first use, so that `--help` and `audit` load no torch."""

import importlib
from collections.abc import Callable
from typing import Any


def exports(package: str, **module_of: str) -> Callable[[str], Any]:
    """Return a `__getattr__` for a package, given the submodule that defines each name."""

    def find(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{module_of[name]}"), name)

    return find
