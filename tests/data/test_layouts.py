"""The data flags of the commands in docs/data.md, on small tables in the layouts that they are written for."""

import re
import shlex
from pathlib import Path

import pytest

from tests.data import layouts
from tests.data.builders import opened
from unskew.images.cache import check_images
from unskew.io.saving import splits_frame
from unskew.io.tables import write_table

PAGE = Path(__file__).parents[2] / "docs/data.md"
REPEATABLE = {"--attribute": "attributes", "--where": "where", "--map": "map"}


def documented(table):
    """The settings of the page's one command for this table."""
    fences = re.findall(r"```sh\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    commands = [shlex.split(fence.replace("\\\n", " ")) for fence in fences]
    [words] = [words[3:] for words in commands if words[:3] == ["unskew", "compare", table.as_posix()]]
    flags = {}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        if flag in REPEATABLE:
            flags.setdefault(REPEATABLE[flag], []).append(value)
        elif flag != "--out":
            flags[flag.removeprefix("--")] = value
    return flags


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Open a layout as the page says. Its images must be there, its units whole, and its splits.csv the same data."""

    def open_layout(build):
        monkeypatch.chdir(tmp_path)
        table = build(tmp_path).relative_to(tmp_path)
        dataset = opened(table, **documented(table))
        assert check_images(dataset.images).problems == []
        assert dataset.rows.groupby("unit")["split"].nunique().max() == 1
        write_table(splits_frame(dataset), tmp_path / "run/splits.csv")
        assert opened("run/splits.csv", **documented(table)).rows.equals(dataset.rows)
        return dataset

    return open_layout


def test_chexpert_counts_blanks_as_negative_drops_the_uncertain_and_finds_patients_in_the_paths(run):
    dataset = run(layouts.chexpert)
    assert dataset.rows["label"].value_counts().to_dict() == {"0": 50, "1": 50}
    assert dataset.rows["unit"][:3].tolist() == ["patient00001", "patient00001", "patient00002"]
    assert set(dataset.attributes["AP/PA"]) == {"AP", "PA"}


def test_nih_finds_effusion_in_lists_and_images_in_three_folders(run):
    rows = run(layouts.nih).rows
    assert rows["label"].tolist() == ["not Effusion", "Effusion"] * 60
    assert rows["path"][119] == "images_003/images/00000040_002.png"
    assert rows["unit"].nunique() == 40


def test_camelyon_holds_out_one_centre_for_test_and_one_for_validation(run):
    dataset = run(layouts.camelyon)
    centres = dataset.attributes["center"].groupby(dataset.rows["split"]).unique().map(set)
    assert centres.to_dict() == {"train": {"0", "3", "4"}, "validation": {"1"}, "test": {"2"}}
