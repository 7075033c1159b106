import json
from pathlib import Path

import pandas as pd
import pytest

import unskew
from tests import scenes

WARNING = "Skipped 3 of 96 images, which cannot be read: 2 in healthy (hospital North); 1 in sick (hospital North)."
LOST = ["images/0.png", "images/1.png", "images/95.png"]


@pytest.fixture
def damaged(tmp_path):
    """A table without splits, whose first image is truncated, and whose second and last are missing."""
    table = scenes.scans(tmp_path, sizes={"train": (24, 24)})
    (tmp_path / LOST[0]).write_bytes((tmp_path / LOST[0]).read_bytes()[:60])
    for path in LOST[1:]:
        (tmp_path / path).unlink()
    return scenes.edited(table, "damaged.csv", lambda frame: frame.drop(columns="split"))


def test_the_error_names_the_flag(damaged, tmp_path):
    with pytest.raises(unskew.UnskewError, match=r"(?s)3 of 96 images cannot be read.*--skip-unreadable"):
        unskew.train(damaged, method="erm", out=tmp_path / "run", **scenes.QUICK)


def test_a_run_counts_and_lists_what_it_skips_and_splits_the_rest(damaged, tmp_path, cli):
    flags = {"method": "erm", "attributes": "hospital", **scenes.QUICK}
    run = unskew.train(damaged, skip_unreadable=True, out=tmp_path / "run", **flags)
    assert WARNING in run.warnings
    skipped = json.loads((run.folder / "run.json").read_text())["data"]["skipped"]
    assert [image["path"] for image in skipped] == LOST
    assert all(path in (run.folder / "report.html").read_text(encoding="utf-8") for path in LOST)
    unskew.report(run.folder, out=tmp_path / "private.html", no_images=True)
    assert LOST[2] not in (tmp_path / "private.html").read_text(encoding="utf-8")

    rest = scenes.edited(damaged, "rest.csv", lambda frame: frame[~frame["path"].isin(LOST)])
    plain = unskew.train(rest, out=tmp_path / "plain", **flags)
    assert (run.folder / "predictions.csv").read_text() == (plain.folder / "predictions.csv").read_text()

    done = cli("predict", run.folder, damaged, "--out", tmp_path / "p.csv", "--skip-unreadable", "--json")
    result = json.loads(done.stdout)
    assert (result["n"], [image["path"] for image in result["skipped"]]) == (93, LOST)
    unskew.predict(run.folder, rest, out=tmp_path / "rest-p.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "p.csv"), pd.read_csv(tmp_path / "rest-p.csv"), atol=1e-5)

    (tmp_path / "images/50.png").unlink()
    found = unskew.discover(run.folder, skip_unreadable=True, out=tmp_path / "slices")
    assert "Skipped 1 of 93 images, which cannot be read: 1 in sick." in found.warnings


def test_a_row_that_matches_no_file_of_a_template_is_skipped(damaged):
    named = scenes.edited(damaged, "named.csv", lambda frame: frame.assign(file=frame["path"].str[7:]))
    found = unskew.inspect(named, image="*/{file}", attributes="hospital", skip_unreadable=True)
    assert WARNING in found.warnings
    assert (sum(split.n for split in found.splits.values()), len(found.unreadable)) == (93, 3)


def test_a_later_run_reads_only_the_skipped_files_again(damaged, tmp_path, monkeypatch):
    flags = {"method": "erm", "skip_unreadable": True, "image_size": 8, **scenes.QUICK}
    unskew.train(damaged, out=tmp_path / "first", **flags)
    open_file, opened = Path.open, set()
    monkeypatch.setattr(Path, "open", lambda path, *args, **kw: opened.add(path) or open_file(path, *args, **kw))
    unskew.train(damaged, out=tmp_path / "second", no_images=True, **flags)
    assert {path for path in opened if path.suffix == ".png"} == {tmp_path / path for path in LOST}


def test_with_no_readable_image_the_root_is_blamed(damaged, tmp_path):
    with pytest.raises(unskew.UnskewError, match="Give --root"):
        unskew.inspect(damaged, root=tmp_path / "images", skip_unreadable=True)
