import numpy as np
import pandas as pd
import pytest

import unskew
from tests.data.builders import pictures
from unskew.data.settings import DataSettings
from unskew.datasets.opening import open_data
from unskew.errors import UnskewError
from unskew.io.features import load_features
from unskew.io.saving import splits_frame
from unskew.io.tables import write_table
from unskew.runs.provenance import command_line

FRAME = pd.DataFrame({"number": range(60), "label": ["a", "b"] * 30, "site": ["x", "y", "z"] * 20})
MATRIX = np.arange(60.0)[:, None] * [1, 10]  # row i starts with i


def load(data, features, **flags):
    return open_data(DataSettings.parse({"data": data, "features": features, **flags}))


def assert_aligned(dataset):
    assert dataset.features.dtype == np.float32
    assert dataset.features.tolist() == [[int(n), 10 * int(n)] for n in dataset.others["number"]]


@pytest.fixture
def saved(tmp_path):
    np.save(tmp_path / "x.npy", MATRIX)
    return tmp_path / "x.npy"


def test_features_follow_their_rows_through_filters_and_a_runs_splits(tmp_path, saved):
    flags = {"where": ["site=x,y"], "map": ["number:3=drop"], "limit": 10}
    dataset = load(FRAME.set_axis(range(60, 0, -1)), saved, **flags)
    assert len(dataset.where("train")) == 10
    assert dataset.rows["path"].tolist() == dataset.others["number"].tolist()
    assert_aligned(dataset)
    assert_aligned(dataset.take(np.array([5, 2])))
    write_table(splits_frame(dataset)[::-1], tmp_path / "splits.csv")
    again = load(tmp_path / "splits.csv", saved, **flags)
    assert_aligned(again)
    assert splits_frame(again)[::-1].to_numpy().tolist() == splits_frame(dataset).to_numpy().tolist()
    with pytest.raises(UnskewError, match="the file that its run used, which had 60 rows"):
        load(tmp_path / "splits.csv", np.zeros((70, 2)))


def test_titles_and_blank_rows_have_no_features_unless_the_count_says_so(csv, said):
    lines = FRAME.to_csv(index=False).splitlines()
    table = csv("Study 4", "", *lines[:11], ",,", *lines[11:])
    assert_aligned(load(table, MATRIX))
    assert "blank rows" not in said()
    assert_aligned(load(table, np.insert(MATRIX, 10, np.nan, axis=0)))
    assert "blank rows" in said()


def test_a_float32_file_is_mapped_and_never_changed(tmp_path):
    np.save(tmp_path / "x.npy", MATRIX.astype("float32"))
    features = load(FRAME, tmp_path / "x.npy").features
    features[:] = 0
    assert not features.flags.owndata
    assert np.load(tmp_path / "x.npy")[1].tolist() == [1, 10]


def test_frames_and_tensors_are_features_too():
    import torch

    assert_aligned(load(FRAME, pd.DataFrame(MATRIX).astype("Int64")))
    assert load_features(torch.ones(2, 1, dtype=torch.bfloat16, requires_grad=True)).tolist() == [[1], [1]]


def test_values_in_memory_stay_out_of_what_a_run_records():
    settings = DataSettings.parse({"data": FRAME, "features": MATRIX, "limit": 5}).model_copy()
    assert settings.in_memory_data is FRAME
    assert settings.feature_source is MATRIX
    assert settings.model_dump(mode="json", exclude_unset=True) == {"data": "DataFrame", "limit": 5}
    assert command_line("inspect", [], settings, None) == ["unskew", "inspect", "--limit", "5"]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (MATRIX[:59], "has 59 rows, and The table has 60"),
        (MATRIX[:, 0], r"shape \(60,\)"),
        (MATRIX[:, :0], r"shape \(60, 0\)"),
        (MATRIX[..., None], r"shape \(60, 2, 1\)"),
        ([[1, 2], [3]], "unequal length"),
        (np.where(MATRIX == 7, np.nan, MATRIX), "NaN or infinite values in 1 of its rows, first in row 7"),
        (MATRIX * 1e300, "NaN or infinite values in 59 of its rows"),
        (MATRIX.astype(str), "not real numbers"),
        (FRAME, 'not numbers: "label", "site"'),
        ("absent.npy", "There is no file"),
    ],
)
def test_bad_features_get_one_clear_error(features, message):
    with pytest.raises(UnskewError, match=message):
        load(FRAME, features)


def test_files_that_are_not_plain_arrays_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", MATRIX.astype(object))
    np.savez(tmp_path / "several.npz", MATRIX)
    (tmp_path / "empty.npy").touch()
    for name in ("objects.npy", "several.npz", "empty.npy"):
        with pytest.raises(UnskewError, match=r"not a \.npy file of numbers"):
            load_features(tmp_path / name)


def test_features_need_a_table(tmp_path):
    for data, message in [("waterbirds", "--features cannot"), (tmp_path, "is a folder"), (MATRIX, "not ndarray")]:
        with pytest.raises(UnskewError, match=message):
            load(data, MATRIX)


def test_inspect_takes_features_or_a_frame_of_paths(tmp_path, saved, monkeypatch, cli):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    assert cli("inspect", tmp_path / "t.csv", "--features", saved).exit_code == 0
    found = unskew.inspect(FRAME, features=MATRIX)
    assert ([split.n for split in found.splits.values()], found.unreadable) == ([36, 12, 12], [])
    frame = FRAME.assign(path=[f"{row}.png" for row in range(60)])
    pictures(tmp_path / "images", frame["path"][:59])
    assert len(unskew.inspect(frame, root=tmp_path / "images").unreadable) == 1
    monkeypatch.chdir(tmp_path / "images")
    assert len(unskew.inspect(frame).unreadable) == 1
