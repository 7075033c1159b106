"""The examples in docstrings run and print what they show."""

import doctest
import importlib
import inspect
import pkgutil

import pytest

# A package stands for itself and all of its modules. Everything in its `__all__` must have an example.
DOCUMENTED = ["unskew.objectives", "unskew.sampling"]


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_examples_print_what_they_show(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    root = importlib.import_module(name)
    inner = [found.name for found in pkgutil.walk_packages(getattr(root, "__path__", []), f"{name}.")]
    results = [doctest.testmod(importlib.import_module(module), verbose=False) for module in (name, *inner)]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("name", DOCUMENTED)
def test_every_public_name_has_an_example(name):
    module = importlib.import_module(name)
    docstrings = {public: inspect.getdoc(getattr(module, public)) or "" for public in getattr(module, "__all__", [])}
    assert [public for public, text in docstrings.items() if ">>>" not in text] == []
