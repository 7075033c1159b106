"""`--weights` of a classifier whose labels sort differently as numbers and as text."""

import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import unskew


def gray_level_classifier(order):
    """Weights for `--model mlp --image-size 4`: output i is highest for the gray level 20 × order[i]."""
    layers = {"encoder.backbone.1": nn.Linear(48, 512), "encoder.backbone.3": nn.Linear(512, 512)}
    state = {
        f"{layer}.{name}": torch.zeros_like(tensor)
        for layer, module in layers.items()
        for name, tensor in module.state_dict().items()
    }
    state["encoder.backbone.1.weight"][0, 0], state["encoder.backbone.3.weight"][0, 0] = 255 / 20, 1
    levels = torch.tensor(order, dtype=torch.float32)
    return state | {"head.weight": 2 * levels[:, None] * torch.eye(512)[0], "head.bias": -(levels**2)}


def as_is(folder, labels, order, *, test_shift=0, **options):
    rows = []
    for number, split in enumerate(["train", "validation", "test"]):
        for level in range(len(labels)):
            Image.new("RGB", (4, 4), (20 * level, number, 0)).save(folder / f"{split}{level}.png")
            rows.append((f"{split}{level}.png", labels[level - test_shift * (split == "test")], split))
    pd.DataFrame(rows, columns=["path", "label", "split"]).to_csv(folder / "table.csv", index=False)
    torch.save(gray_level_classifier(order), folder / "mine.pt")
    options |= {"model": "mlp", "image_size": 4, "precision": "32", "method": "as-is"}
    return unskew.train(folder / "table.csv", weights=folder / "mine.pt", out=folder / "run", **options)


TWELVE = [str(number) for number in range(12)]


@pytest.mark.parametrize(
    ("labels", "order", "used"),
    [
        (TWELVE, range(12), "numeric"),
        (TWELVE, [0, 1, 10, 11, *range(2, 10)], "text"),
        (["-2", "-1", "0.5", "10"], range(4), "numeric"),
        (["grade 2", "grade 10"], range(2), "numeric"),
    ],
)
def test_validation_accuracy_decides_the_order(labels, order, used, tmp_path, caplog):
    assert as_is(tmp_path, labels, order).test.accuracy == 1
    assert f"so {used} order is used" in caplog.text


def test_test_labels_do_not_decide_it(tmp_path):
    assert as_is(tmp_path, ["2", "10"], range(2), test_shift=1).test.accuracy == 0


def test_a_given_order_is_kept(tmp_path, caplog):
    result = as_is(tmp_path, TWELVE, range(12), weights_classes=sorted(TWELVE))
    assert result.test.accuracy == pytest.approx(2 / 12)
    assert "order is used" not in caplog.text
