"""Images of over 8 bits that state no depth share one range, which is saved with the model."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import unskew
from tests.data.builders import dicom, picture

SMALL = {"model": "mlp", "epochs": 1, "learning_rate": 0.01, "weight_decay": 0.0}
LABELS = np.arange(40) % 2


def scans(low=0, dark=1000, bright=4000):
    """Return 12-bit scans. Those of class 0 would fit in 10 bits."""
    generator = np.random.default_rng(0)
    return np.stack([generator.integers(low, (dark, bright)[label], (8, 8)) for label in LABELS])


def saved(folder, values, write=lambda path, image: picture(path, image.astype(np.uint16), format="PNG")):
    paths = [str(write(folder / f"{row}.png", image)) for row, image in enumerate(values)]
    return pd.DataFrame({"path": paths, "label": LABELS[: len(paths)]})


def probabilities(model, values, black, white):
    gray = torch.tensor((values - black) * 255 / (white - black)).round().float() / 255
    return model.probabilities(model(gray[:, None].expand(-1, 3, -1, -1)))[:, 1].tolist()


def predicted(run, images, out):
    return pd.read_csv(unskew.predict(run, images, out=out, precision="32").file)["probability:1"].tolist()


@pytest.mark.parametrize("kind", ["PNG", "DICOM", "signed TIFF"])
def test_a_dark_scan_is_read_with_the_range_of_the_data_set_in_training_and_alone_in_predict(tmp_path, kind):
    values, expected_range = scans(), [0, 4095]
    if kind == "PNG":
        table = saved(tmp_path, values)
    elif kind == "DICOM":
        pytest.importorskip("pydicom")
        table = saved(tmp_path, values, lambda path, image: dicom(path, image.astype(np.uint16)))
    else:
        values, expected_range = scans(-1000, 0, 3000), [-1000, 3000]
        values[:, 0, 0], values[LABELS == 1, 0, 1] = -1000, 3000
        table = saved(tmp_path, values, lambda path, image: picture(path, image.astype(np.int32), format="TIFF"))
    run = unskew.train(table, out=tmp_path / "run", precision="32", **SMALL)
    assert json.loads((run.folder / "run.json").read_bytes())["model"]["value_range"] == expected_range
    expected = pd.Series(probabilities(unskew.load(run), values, *expected_range), index=table["path"])
    recorded = pd.read_csv(run.folder / "predictions.csv")
    assert recorded["probability:1"].tolist() == pytest.approx(expected[recorded["path"]].tolist(), abs=1e-4)
    assert predicted(run, table["path"][0], tmp_path / "dark.csv") == pytest.approx([expected.iloc[0]], abs=1e-4)


def test_pil_images_in_memory_share_a_range_too(tmp_path):
    values = scans()
    images = [Image.fromarray(image.astype(np.uint16)) for image in values]
    run = unskew.train(unskew.Data(images, LABELS), out=tmp_path / "run", precision="32", **SMALL)
    expected = probabilities(unskew.load(run), values, 0, 4095)
    assert predicted(run, unskew.Data(images[:1]), tmp_path / "dark.csv") == pytest.approx(expected[:1], abs=1e-4)
    fitted = unskew.RobustClassifier("erm", **SMALL).fit(images, LABELS)
    expected = probabilities(fitted.module_, values, 0, 4095)
    assert fitted.predict_proba(images[:1])[:, 1] == pytest.approx(expected[:1], abs=1e-4)


def test_test_rows_do_not_set_the_range_and_a_brighter_or_converted_image_keeps_its_own(tmp_path):
    values = scans()
    values[-1] = 16 * values[-1] + 3  # a scanner of 16 bits
    values[0] = 257 * (values[0] // 4)  # an 8-bit image that was scaled to 16 bits
    table = saved(tmp_path, values).assign(split=np.repeat(["train", "validation", "test"], [20, 10, 10]))
    run = unskew.train(table, out=tmp_path / "run", precision="32", **SMALL)
    model = unskew.load(run)
    expected = probabilities(model, values[[0, 39]], 0, 65535) + probabilities(model, values[[2]], 0, 4095)
    assert predicted(run, table.iloc[[0, 39, 2]], tmp_path / "new.csv") == pytest.approx(expected, abs=1e-4)


def test_measured_brightness_and_the_estimator_use_one_range(tmp_path):
    table = saved(tmp_path, values := scans())
    groups = unskew.inspect(table, attributes="image.brightness:0.3").splits["train"].groups
    assert [group.n for group in groups if group.label == "0"] in ([12, 0], [0, 12])  # their mean is 500 of 4,095
    assert [group.n for group in groups].count(12) == 2 and groups[0].n != groups[2].n
    estimator = unskew.RobustClassifier("erm", **SMALL).fit(table["path"], LABELS)
    expected = probabilities(estimator.module_, values[:1], 0, 4095)
    assert estimator.predict_proba(table["path"][:1])[:, 1].tolist() == pytest.approx(expected, abs=1e-4)
