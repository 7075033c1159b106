import numpy as np
import pytest

from tests.data.builders import opened, scans
from unskew.io.saving import splits_frame
from unskew.io.tables import write_table

COLUMNS = {
    "patient": [f"{row // 2:03d}" for row in range(100)],
    "age": [*range(20, 119), None],
    "findings": ["A|B", "B", "=C", "A", "=C"] * 20,
    "centre": np.arange(100) // 2 % 5,
    "prediction": ["u", "v"] * 50,
    "Edema": ["1", "", "-1", "0", "1"] * 20,
}
RUNS = [
    {},
    {"attributes": ["hospital", "age:40,65"], "unit": "patient", "data_seed": 3},
    {"label": "findings", "positive": "=C"},
    {"label": "Edema", "map": ["Edema:blank=0,-1=drop"], "attributes": ["label"]},
    {"attributes": ["prediction"], "split": "centre:test=2,validation=1", "limit": 20},
    {"image": "{hospital}/{patient}_{age}.png", "map": ["age:blank=0"], "unit": r"patient:^\d\d"},
    {"where": ["hospital=North"], "map": ["label:healthy=0,sick=1"], "positive": "1"},
    {"where": ["hospital=North,South"], "map": ["hospital:North=N,South=S"], "attributes": ["hospital"]},
    {"where": ["age=20,21,22,23,24,25,100,101,102,103,104"], "attributes": ["age:60"]},
    {"map": ["label:healthy=sick,sick=healthy"]},
    {"map": ["hospital:North=South,South=North"], "attributes": ["hospital"]},
]


def saved(dataset, folder):
    write_table(splits_frame(dataset), folder / "run/splits.csv")
    return folder / "run/splits.csv"


@pytest.mark.parametrize("flags", RUNS, ids=str)
def test_a_runs_splits_open_as_the_same_data_with_its_flags_or_with_none(tmp_path, flags):
    first = opened(scans(tmp_path, **COLUMNS), **flags)
    again = opened(saved(first, tmp_path), **flags)
    assert again.attributes.equals(first.attributes)
    for dataset in (again, opened(saved(first, tmp_path), data_seed=9), opened(saved(again, tmp_path))):
        assert dataset.rows.to_dict("list") == first.rows.to_dict("list")
        assert dataset.images.paths.tolist() == first.images.paths.tolist()


def test_a_column_that_the_run_did_not_use_can_be_the_next_runs_attribute(tmp_path):
    table = saved(opened(scans(tmp_path)), tmp_path)
    assert opened(table, attributes=["hospital"]).attributes["hospital"].value_counts()["North"] == 60


def test_root_points_a_runs_splits_at_images_that_have_moved(tmp_path):
    (tmp_path / "moved").mkdir()
    table = saved(opened(scans(tmp_path)), tmp_path)
    assert opened(table, root=tmp_path / "moved").images.paths[0] == f"{tmp_path}/moved/0000.png"


def test_a_new_flag_still_shapes_a_runs_splits(tmp_path):
    table = saved(opened(scans(tmp_path), map=["label:healthy=0,sick=1"]), tmp_path)
    dataset = opened(table, map=["label:healthy=0,sick=1", "label:1=ill"], where=["hospital=North"])
    assert dataset.rows["label"].value_counts().to_dict() == {"0": 50, "ill": 10}
