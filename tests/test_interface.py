"""The public interface: programs written for the first release still work, and every function is typed and shown."""

import doctest
import inspect
import json
import typing
from pathlib import Path

import pytest
import torch
import typer

import unskew
from tests.papers.recipes import own_recipe
from unskew import results
from unskew.cli.app import app
from unskew.commands import settings

RELEASED = json.loads(Path(__file__).with_name("released-interface.json").read_text(encoding="utf-8"))
COMMANDS = typer.main.get_command(app).commands


def settings_of(command):
    return getattr(settings, f"{command.capitalize()}Settings")


def keys_of(schema):
    return {key for model in (schema, *schema.get("$defs", {}).values()) for key in model.get("properties", {})}


def test_every_released_flag_keyword_and_json_key_is_still_there():
    for name, flags in RELEASED["flags"].items():
        assert set(flags) <= {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
    for name, keywords in RELEASED["keywords"].items():
        assert set(keywords) <= set(settings_of(name).model_fields)
    for name, keys in RELEASED["keys"].items():
        assert set(keys) <= keys_of(getattr(results, name).model_json_schema(mode="serialization"))


def test_every_released_function_and_class_takes_its_released_arguments():
    for name, released in RELEASED["signatures"].items():
        module, _, member = name.rpartition(".")
        parameters = inspect.signature(getattr(__import__(module, fromlist=[member]), member)).parameters
        assert list(parameters)[: len(released)] == released, name


def test_a_program_written_for_the_release_runs(desk):
    Path("settings.toml").write_text('epochs = 1\nattribute = ["hospital"]\nunit = "patient"', encoding="utf-8")
    run = unskew.compare(data="scans.csv", method=["erm", "dfr"], pair="0.05,0.001", config="settings.toml", seed=None)
    assert set(run.methods) == {"erm", "dfr"} and run.methods["erm"].settings.learning_rate == 0.05
    assert unskew.predict(run=run, images=Path("images"), out="all.csv").n == 396
    assert unskew.audit(table=run.folder / "predictions.csv", attribute="hospital").n == run.methods["erm"].test.n
    assert unskew.train("scans.csv", attribute="hospital", model=run, dry_run=True).trials[0].method == "erm"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_is_a_typed_keyword_argument(name):
    function = getattr(unskew, name)
    [options] = typing.get_args(typing.get_type_hints(function)["options"])
    typed = {*inspect.signature(function).parameters, *typing.get_type_hints(options)}
    arguments = {"options", "config", "data", "run", "runs", "images", "table", "recipe", "dry_run"}
    arguments |= {"features"} if name == "pretrain" else set()  # it is refused there
    assert typed - arguments == set(settings_of(name).model_fields) - arguments


def test_the_examples_in_the_docstrings_run(desk, table, monkeypatch, onnxruntime):
    unskew.compare("scans.csv", methods="erm", attributes="hospital", unit="patient", out="runs/scans")
    own_recipe(Path(), table)
    monkeypatch.setattr("unskew.commands.demo.METHODS", ["erm"])
    monkeypatch.setattr("unskew.commands.demo.EXPLAINED_IMAGES", 2)
    runner, finder = doctest.DocTestRunner(), doctest.DocTestFinder(recurse=False)
    for name in set(unskew.__all__) - {"UnskewError", "Attributes", "Batch", "TrainingData"}:
        [examples] = finder.find(getattr(unskew, name), name, globs={"unskew": unskew, "torch": torch})
        assert examples.examples and runner.run(examples).failed == 0, name
