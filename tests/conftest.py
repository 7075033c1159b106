import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

import unskew
from tests import scenes
from unskew.cli.app import app

# Before torch is imported. The models are tiny, and the tests run side by side.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNSKEW_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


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
