"""Lists of findings, rows per annotation, nested Parquet columns and dicts, as other tools write them."""

import io
import json
from itertools import combinations, cycle, islice

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import unskew

NAMES = ["Crohn's", "Mass", "Pleural Effusion"]
HOT = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [1, 1, 1], [1, 0, 0], [0, 0, 0]])
POSITIVES = [5, 3, 3]


def positives(cells, **options):
    """Return each class's or finding's number of rows, in a table that has these cells in each split."""
    frame = pd.DataFrame({"label": cells * 3, "split": np.repeat(["train", "validation", "test"], len(cells))})
    options = {"multi_label": "positive" not in options, "min_group": 1} | options
    result = unskew.inspect(frame, features=np.arange(len(frame))[:, None], **options)
    return {group.label: group.n for group in result.splits["train"].groups if not group.label.startswith("not ")}


def listed(names):
    return [[name for name, present in zip(names, row, strict=True) if present] for row in HOT]


def in_r(names):
    return f"c({json.dumps(names)[1:-1]})" if len(names) > 1 else names[0] if names else "character(0)"


@pytest.mark.parametrize(
    "write",
    [
        list,
        set,
        np.array,
        str,
        json.dumps,
        in_r,
        lambda names: str(tuple(names)),
        lambda names: str(set(names)),
        lambda names: str(np.array(names)),
        lambda names: repr(np.array(names)),
        lambda names: str(list(np.array(names))),
        lambda names: "{" + ",".join(f'"{name}"' if " " in name else name for name in names) + "}",
        lambda names: f"[{', '.join(names)}]",
        lambda names: "\n".join(names) or "none",
        lambda names: " + ".join(names) or "none",
        lambda names: " ".join(names) or "No Finding",
    ],
)
def test_lists_that_any_tool_wrote_give_the_same_findings(write):
    assert positives([write(names) for names in listed(NAMES)]) == dict(zip(NAMES, POSITIVES, strict=True))


@pytest.mark.parametrize("write", [list, str, in_r])
def test_positive_finds_its_class_in_a_list(write):
    assert positives([write(names) for names in listed(NAMES)], positive="Mass") == {"Mass": 3}


@pytest.mark.parametrize(
    "write",
    [
        str,
        lambda row: str(row.astype(float)),
        lambda row: str(row.astype(bool).tolist()),
        lambda row: ",".join(map(str, row)),
        lambda row: " ".join(map(str, row)),
        lambda row: "".join(map(str, row)),
    ],
)
def test_multi_hot_cells_are_read_by_position(write):
    assert positives([write(row) for row in HOT]) == {"label_0": 5, "label_1": 3, "label_2": 3}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,0", "0,1", "1,1", "1,0"], {"label_0": 3, "label_1": 2}),
        (["16 0", "7 1 0", "7"], {"0": 2, "1": 1, "7": 2, "16": 1}),
        (["0", "1", "0,1", "1,0"], {"0": 3, "1": 3}),
        (["a|b", "a, b", "a|c, d", "b"], {"a": 3, "b": 3, "c, d": 1}),
        (["a", "b", "a b", "a rare"], {"a": 3, "b": 2, "rare": 1}),
        (["clear primary", "partly_cloudy primary", "haze"], {"clear": 1, "partly_cloudy": 1, "primary": 2, "haze": 1}),
        ([r'["\u00d6dem", "a, b"]', '["a, b"]', "[]"], {"Ödem": 1, "a, b": 2}),
        (["Mass (left, upper), Edema", "Edema", "none"], {"Mass (left, upper)": 1, "Edema": 2}),
    ],
)
def test_numbers_rare_tags_and_commas_in_names(cells, expected):
    assert positives(cells) == expected


def test_tags_that_never_occur_alone_are_split_if_they_combine_freely():
    tags = ["a", "b", "c", "d", "e"]
    assert positives([" ".join(pair) for pair in combinations(tags, 2)]) == dict.fromkeys(tags, 4)


@pytest.mark.parametrize(
    "names",
    [
        ["Pleural effusion", "Pleural thickening", "Lung Opacity", "Nodule/Mass", "Other lesion", "ILD"],
        ["Effusion", "Pleural Effusion", "Mass"],
    ],
)
def test_names_with_spaces_stay_whole(names):
    assert positives([*names, "No finding"]) == dict.fromkeys(names, 1)


def test_ambiguous_spaces_are_refused_until_the_findings_are_named():
    names = ["Fracture", "Rib Fracture", "Spine Fracture"]
    with pytest.raises(unskew.UnskewError, match=r'a space may separate two findings .* "Rib Fracture"'):
        positives(names)
    assert positives(names, findings=names) == dict.fromkeys(names, 1)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["0,1,1", "1,0"], "multi-hot"),
        (["10", "1", "101"], "multi-hot"),
        (["[0.2, 0.9]", "[0.7, 0.1]"], "multi-hot"),
        (['{"Mass": 1, "Edema": 0}', '{"Mass": 0, "Edema": 1}'], "nested cells"),
        (['[{"name": "Mass"}]', "[]"], "nested cells"),
    ],
)
def test_cells_that_are_no_lists_of_findings_are_refused(cells, message):
    with pytest.raises(unskew.UnskewError, match=message):
        positives(cells)


@pytest.fixture
def annotations():
    """Of each four images, the first has a mass, the second oedema, the third both, and the fourth perhaps a mass."""
    findings = [["mass", "mass"], ["edema"], ["edema", "mass"], ["edema", "mass?"]]
    rows = [(f"{image}.png", name) for image in range(80) for name in findings[image % 4]]
    frame = pd.DataFrame(rows, columns=["path", "label"])
    return frame, pd.factorize(frame["path"])[0][:, None]


def test_an_image_with_a_row_per_annotation_is_trained_on_once(annotations, tmp_path):
    frame, features = annotations
    unskew.train(frame, features=features, multi_label=True, epochs=1, out=tmp_path)
    rows = pd.read_csv(tmp_path / "splits.csv")
    assert rows["path"].tolist() == [f"{image}.png" for image in range(80)]
    np.testing.assert_array_equal(rows[["label:edema", "label:mass"]], [[0, 1], [1, 0], [1, 1], [1, np.nan]] * 20)


def test_with_one_label_an_image_is_positive_if_any_row_is_and_other_conflicts_are_refused(annotations):
    frame, features = annotations
    with pytest.raises(unskew.UnskewError, match=r'may or may not mean "mass": "mass\?" \(20\)'):
        unskew.inspect(frame, features=features, positive="mass")
    frame = frame.replace("mass?", "scar")
    splits = unskew.inspect(frame, features=features, positive="mass").splits.values()
    assert sum(split.n for split in splits) == 80
    assert sum(group.n for split in splits for group in split.groups if group.label == "mass") == 40
    with pytest.raises(unskew.UnskewError, match=r'2.png \(like 39 more images\) has several rows, with "edema", "m'):
        unskew.inspect(frame, features=features)
    with pytest.raises(unskew.UnskewError, match="as its reader"):
        unskew.inspect(frame.assign(reader=list("AB") * 70), features=features, positive="mass", attributes="reader")
    patches = unskew.inspect(frame, features=np.arange(140)[:, None])
    assert sum(split.n for split in patches.splits.values()) == 140


def png(row):
    pixels = np.random.default_rng(row).integers(50, size=(8, 8), dtype=np.uint8) + 200 * (row % 2)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_a_parquet_file_of_images_and_lists_is_trained_on(tmp_path, empty_cache):
    (tmp_path / "beside.png").write_bytes(png(0))
    images = [{"bytes": png(row), "path": "../same.png"} for row in range(1, 80)]
    frame = pd.DataFrame({"image": [{"bytes": None, "path": "beside.png"}, *images], "vector": list(np.eye(80, 200))})
    frame["tags"] = list(islice(cycle([[], ["bright light"]]), 80))
    frame.to_parquet(file := tmp_path / "data.parquet")
    options = {"label": "tags", "positive": "bright light", "model": "mlp", "epochs": 3, "learning_rate": 0.05}
    run = unskew.train(file, weight_decay=0, out=tmp_path / "run", **options)
    assert run.test.accuracy == 1
    rows = pd.read_csv(run.folder / "splits.csv")
    for row, (root, path) in enumerate(zip(rows["image_root"], rows["path"], strict=True)):
        assert (tmp_path / root / path).read_bytes() == png(row)
    for table in (file, {"bytes": [png(row) for row in range(80)]}):
        predicted = pd.read_csv(unskew.predict(run, table, out=tmp_path / "out.csv", overwrite=True).file)
        assert predicted["prediction"].tolist() == ["none", "bright light"] * 40
    with pytest.raises(unskew.UnskewError, match=r"cannot use vector .* more than 100 values"):
        unskew.inspect(file, label="vector")


def test_a_dict_of_columns_is_a_table():
    columns = {"label": torch.arange(40) % 2, "prediction": np.ones((40, 1), dtype=int), "site": list("AABB") * 10}
    assert unskew.audit(columns, attributes="site").accuracy == 0.5
    assert unskew.inspect(columns, features={"size": range(40)}).classes == ["0", "1"]
    labels = pd.Series([0, 1] * 20, index=range(100, 140))
    assert unskew.audit({"label": labels, "prediction": labels[::-1]}).accuracy == 1
    assert unskew.audit({"label": labels, "prediction": labels.reset_index(drop=True)}).accuracy == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"label": [0, 1], "prediction": [0]}, "label has 2, prediction has 1"),
        ({"label": [0, 1], "prediction": 1}, "one value per row"),
        ({}, "no rows"),
        ([0, 1], "a dict of columns, not list"),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.audit(table)
