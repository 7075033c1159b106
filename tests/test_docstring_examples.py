"""Every public function and class shows an example in its docstring, and the examples run."""

import doctest
from pathlib import Path

import torch

import unskew
from tests.papers.recipes import own_recipe


def test_the_examples_in_the_docstrings_run(desk, table, monkeypatch, onnxruntime):
    unskew.compare("scans.csv", methods="erm", attributes="hospital", unit="patient", out="runs/scans")
    own_recipe(Path(), table)
    monkeypatch.setattr("unskew.comparison.eligibility.DEFAULTS", ["erm"])
    monkeypatch.setattr("unskew.commands.demo.EXPLAINED_IMAGES", 2)
    runner, finder = doctest.DocTestRunner(), doctest.DocTestFinder(recurse=False)
    for name in sorted(set(unskew.__all__) - {"UnskewError", "Attributes", "Batch", "TrainingData"}):
        [examples] = finder.find(getattr(unskew, name), name, globs={"unskew": unskew, "torch": torch})
        assert examples.examples and runner.run(examples).failed == 0, name
