import json

import pytest
import torch

import unskew
from unskew.pretraining.task import ProjectedEncoder, growing_size


def test_views_grow_in_three_steps_and_end_at_the_full_size():
    assert [growing_size(32, epoch, 20) for epoch in range(20)] == [16] * 7 + [24] * 7 + [32] * 6
    assert [growing_size(32, epochs - 1, epochs) for epochs in range(1, 9)] == [32] * 8
    assert [growing_size(size, 0, 20) for size in (8, 16, 96)] == [8, 12, 48]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"model": "resnet10t"}, [12, 18, 24]), ({"model": "resnet10t", "resolution": "constant"}, [24]), ({}, [24])],
)
def test_the_network_itself_gets_the_small_views(options, expected, table, tmp_path, monkeypatch):
    sizes, build = [], ProjectedEncoder.__init__

    def spy(self, encoder, size):
        build(self, encoder, size)
        first = next(layer for layer in encoder.modules() if isinstance(layer, torch.nn.Conv2d))
        first.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[-1]))

    monkeypatch.setattr(ProjectedEncoder, "__init__", spy)
    options = {"model": "small-cnn", "image_size": 24, "epochs": 3, "limit": 8, "precision": "32"} | options
    run = unskew.pretrain(table, out=tmp_path, **options)
    assert sizes == sorted(sizes) and sorted(set(sizes)) == expected
    settings = json.loads((run.folder / "run.json").read_text(encoding="utf-8"))["settings"]
    assert settings["resolution"] == ("growing" if len(expected) > 1 else "constant")


def test_a_network_of_one_size_is_refused(table, tmp_path):
    with pytest.raises(unskew.UnskewError, match=r"mlp does not take smaller images.*--resolution constant"):
        unskew.pretrain(table, model="mlp", image_size=24, resolution="growing", out=tmp_path)
