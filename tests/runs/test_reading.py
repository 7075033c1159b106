import json
import shutil

import pytest

import unskew
from unskew.runs.reading import open_run
from unskew.runs.record import FORMAT


@pytest.fixture
def copy(comparison, tmp_path):
    return shutil.copytree(comparison.folder, tmp_path / "copy")


def test_a_copied_run_opens_whole_and_gives_its_page_again(comparison, copy):
    assert open_run(copy).record.results == comparison.model_copy(update={"folder": copy})
    (copy / "report.html").unlink()
    assert comparison.recommended in unskew.report(copy).file.read_text(encoding="utf-8")


def test_a_later_format_asks_for_an_upgrade(copy):
    (copy / "run.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(unskew.UnskewError, match="Upgrade"):
        unskew.load(copy)


@pytest.mark.parametrize("name", ["run.json", "model.safetensors"])
def test_a_damaged_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    with pytest.raises(unskew.UnskewError, match=name):
        unskew.load(copy)
    (copy / name).unlink()
    with pytest.raises(unskew.UnskewError, match=name):
        unskew.load(copy)


def test_overwrite_replaces_only_what_a_run_writes(copy):
    (copy / "notes.txt").write_text("mine")
    table = shutil.copy(copy / "predictions.csv", copy.parent)
    unskew.audit(table, out=copy, overwrite=True)
    left = {path.name for path in copy.rglob("*") if path.is_file()}
    assert left == {"audited-table.parquet", "notes.txt", "report.html", "run.json"}
