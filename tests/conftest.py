import gc
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import unskew
from tests import scenes
from tests.data import layouts
from unskew.cli.app import app

# Before torch is imported. The models are tiny, and the tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"
gc.set_threshold(100_000)  # as the command does


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNSKEW_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _only_built_in_methods():
    """A method that one test registers must not join the comparisons of the next."""
    yield
    if registry := sys.modules.get("unskew.methods.registry"):
        for name in [name for name, kind in registry._METHODS.items() if not kind.__module__.startswith("unskew.")]:
            del registry._METHODS[name]


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSKEW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def public_data():
    """Call it with a data set's folder name for the root that holds it, or a skip."""

    def root_of(name):
        root = Path(os.environ.get("UNSKEW_DATA", "")).resolve()
        if "UNSKEW_DATA" not in os.environ or not (root / name).is_dir():
            pytest.skip(f"needs the {name} data: set UNSKEW_DATA to the folder that holds {name}/")
        return root

    return root_of


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """The table of `scenes.scans`. A test may add files beside it, and changes none."""
    return scenes.scans(tmp_path_factory.mktemp("scans"))


@pytest.fixture(scope="session")
def comparison(table, tmp_path_factory):
    """Every usual method, on a network from scratch."""
    out = tmp_path_factory.mktemp("runs") / "compare"
    return unskew.compare(table, attributes="hospital", unit="patient", out=out, **scenes.QUICK)


@pytest.fixture(scope="session")
def wide_comparison(table, tmp_path_factory):
    """The same with methods of every kind, which are selected by their worst group."""
    out = tmp_path_factory.mktemp("runs") / "wide"
    options = {"methods": scenes.EVERY_KIND, "select": "worst-group", **scenes.QUICK}
    return unskew.compare(table, attributes="hospital", unit="patient", out=out, **options)


@pytest.fixture
def no_network(monkeypatch):
    def refuse(*_):
        raise OSError("the test has no network")

    monkeypatch.setattr("socket.socket.connect", refuse)


@pytest.fixture
def onnxruntime():
    """The module, or a skip where export is impossible: without the extra, or with a torch that is too old for it."""
    from unskew.models.onnx import STABLE_EXPORTER

    if pytest.importorskip("torch").__version__ < STABLE_EXPORTER:
        pytest.skip(f"ONNX export needs torch {STABLE_EXPORTER} or newer")
    return pytest.importorskip("onnxruntime")


@pytest.fixture
def cli():
    """Call it with a command's words, for its exit code, stdout and stderr."""
    return lambda *words: CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)


@pytest.fixture
def desk(table, tmp_path, monkeypatch):
    """A working directory with the files that the docs speak of, and defaults that train in moments."""
    from unskew.selection import grids

    monkeypatch.chdir(tmp_path)
    shutil.copytree(table.parent / "images", "images")
    scans = pd.read_csv(table).drop(columns="split")
    scans.assign(age=20 + scans.index % 60).to_csv("scans.csv", index=False)
    view = scans["hospital"].map({"North": "PA", "South": "AP"})
    scans.drop(columns="hospital").assign(view=view, age=20 + scans.index % 60).to_csv("xrays.csv", index=False)
    scans.assign(score=scans.index % 10 / 10).to_csv("scores.csv", index=False)
    np.save("embeddings.npy", np.random.default_rng(0).normal(size=(len(scans), 4)))
    by_path = scans.assign(path=scans["label"] + "/" + scans["path"].str.removeprefix("images/"))
    for source, target in zip(scans["path"], by_path["path"], strict=True):
        Path("photos", target).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", target).hardlink_to(source)
    by_path.sort_values("path").to_csv("hospitals.csv", index=False)
    for layout in (layouts.chexpert, layouts.nih, layouts.camelyon):
        layout(tmp_path)
    monkeypatch.setattr("unskew.runs.initial_model.DEFAULT_MODEL", "small-cnn")
    monkeypatch.setattr("unskew.commands.pretrain.DEFAULT_MODEL", "small-cnn")
    monkeypatch.setattr("unskew.models.lookup.FOREGROUND_PARTS", {"locator": ("no-such-model", 8)})
    monkeypatch.setattr("unskew.models.hub.is_reachable", lambda name: False)
    monkeypatch.setattr("unskew.diagnosis.explain.BUDGET", 4)
    monkeypatch.setattr("unskew.comparison.setup.TEST_FOLDS", 2)
    monkeypatch.setattr(grids, "PENALTY_COUNT", 1)
    monkeypatch.setattr("unskew.engine.heads.HeadLearner.min_steps", 4)
    for name in ("HEADS", "CROSS_VALIDATED_HEADS", "FROM_SCRATCH", "ADAMW_SMALL_CNN", "USER_MODULE"):
        grid = getattr(grids, name)
        monkeypatch.setattr(grids, name, replace(grid, config=replace(grid.config, epochs=1), pairs=((0.05, 0.001),)))
