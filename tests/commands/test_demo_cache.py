from importlib import import_module
from unittest.mock import MagicMock

import unskew


def test_the_demos_images_are_written_again_if_one_is_deleted(tmp_path, empty_cache, monkeypatch):
    demo = import_module("unskew.commands.demo")
    monkeypatch.setattr(demo, "compare", lambda table, **_: table)
    for name in ("scan", "explain"):
        monkeypatch.setattr(demo, name, MagicMock())
    image = unskew.demo(out=tmp_path / "run").parent / "images/0007.png"
    written = image.read_bytes()
    image.unlink()
    unskew.demo(out=tmp_path / "run")
    assert image.read_bytes() == written
