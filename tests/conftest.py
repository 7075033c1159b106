import os
from pathlib import Path

import pytest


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
