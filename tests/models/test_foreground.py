import numpy as np
import pandas as pd
import pytest
import torch
import transformers

import unskew
from unskew.engine.features import extract_features, for_encoding
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.models import lookup
from unskew.models.encoder import Encoder
from unskew.models.foreground import attended_box, crop

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 2, "patch_size": 4}


@pytest.fixture
def tiny_parts(tmp_path, monkeypatch):
    torch.manual_seed(0)
    locator = transformers.Dinov2WithRegistersConfig(image_size=16, initializer_range=0.2, **SIZES)
    reader = transformers.Dinov2Config(image_size=24, initializer_range=0.2, **SIZES | {"hidden_size": 24})
    for name, config in (("locator", locator), ("reader", reader)):
        transformers.AutoModel.from_config(config).save_pretrained(tmp_path / name)
    parts = {"locator": (str(tmp_path / "locator"), 16), "reader": (str(tmp_path / "reader"), 24)}
    monkeypatch.setattr(lookup, "FOREGROUND_PARTS", parts)


def test_the_box_spans_the_squared_attention_and_at_least_a_quarter_of_the_side():
    attention = torch.zeros(2, 10, 10)
    attention[0, 0, 7] = 1
    attention[1, 4, 3], attention[1, 4, 5] = 1, 2  # weights of 0.2 and 0.8: a mean of 0.51, and a deviation of 0.08
    expected = [[[0.625, 0.875], [0, 0.25]], [[0.51 - 0.152, 0.51 + 0.152], [0.325, 0.575]]]
    torch.testing.assert_close(attended_box(attention), torch.tensor(expected))
    image = torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(crop(image, torch.tensor([[[0.5, 1], [0.25, 0.75]]]), 4), image[:, :, 2:6, 4:])


def test_the_reader_sees_only_the_most_attended_quarter_of_the_patches(tiny_parts):
    backbone, pixels = lookup.foreground_encoder().eval().backbone, torch.rand(1, 3, 24, 24)
    attention = torch.zeros(1, 1, 6, 6)
    attention[..., :3, 3:] = 1
    outside, inside = pixels.clone(), pixels.clone()
    outside[..., 12:, :], outside[..., :12], inside[..., 0, 23] = 0, 0, 5
    plain, without_rest, changed = (backbone._read_patches(one, attention) for one in (pixels, outside, inside))
    assert torch.equal(plain, without_rest) and not torch.allclose(plain, changed)


def test_each_head_uses_one_set_of_features_and_the_saved_model_does_it_all_inside(
    tiny_parts, table, tmp_path, request
):
    options = {"attributes": "hospital", "weight_decay": 0.1, "precision": "32"}
    run = unskew.train(table, method="upsample", effort="best", out=tmp_path / "run", **options)
    history = pd.read_csv(run.folder / "history.csv").set_index("foreground")
    assert sorted(history.index) == [0, 1] and run.settings.foreground == history["as-given:auto"].idxmax()
    model = unskew.load(run)
    used = [bool(part.any()) for part in model.head.weight.split([16, 40], dim=1)]
    assert used == [not run.settings.foreground, bool(run.settings.foreground)]
    recorded = (
        pd.read_csv(run.folder / "predictions.csv").query("split == 'test'").set_index("path")["probability:sick"]
    )
    again = pd.read_csv(unskew.predict(run, table, out=tmp_path / "all.csv").file).set_index("path")
    np.testing.assert_allclose(again["probability:sick"][recorded.index], recorded, atol=1e-4)
    request.getfixturevalue("onnxruntime")
    assert unskew.export(run, out=tmp_path / "model.onnx").largest_difference < 1e-3


def test_a_method_on_inferred_groups_tries_only_the_foreground(tiny_parts, table, tmp_path, monkeypatch):
    for limit in ("MIN_BITS", "MIN_ERROR_DEPTH"):  # these networks are random
        monkeypatch.setattr(f"unskew.methods.early.{limit}", 0)
    run = unskew.train(table, method="early+balanced-adjustment", effort="best", out=tmp_path / "run")
    assert set(pd.read_csv(run.folder / "history.csv")["foreground"]) == {1}


@pytest.mark.parametrize("whole_only", [False, True])
def test_bf16_weights_give_nearly_the_same_features_and_leave_the_encoder_in_float32(whole_only, tiny_parts):
    encoder = lookup.foreground_encoder()
    if whole_only:
        encoder = Encoder(encoder.architecture.parts["locator"], encoder.backbone.locator)
    images = torch.rand(8, 3, encoder.image_size, encoder.image_size)
    exact, rounded = (Hardware.start(HardwareSettings(device="cpu", precision=bits)) for bits in ("32", "bf16"))
    assert {weight.dtype for weight in for_encoding(encoder, rounded).parameters()} == {torch.bfloat16}
    similarity = torch.cosine_similarity(*(extract_features(encoder, images, one) for one in (rounded, exact)))
    assert similarity.median() > 0.995 and {weight.dtype for weight in encoder.parameters()} == {torch.float32}


def test_a_dry_run_times_every_effort_unless_one_is_given(tiny_parts, table, monkeypatch, no_network, empty_cache):
    monkeypatch.setattr("unskew.runs.initial_model.DEFAULT_MODEL", lookup.FOREGROUND_PARTS["locator"][0])
    monkeypatch.setattr("unskew.experiments.dry_run.training_time", lambda task: 0.01 * len(task.trials))
    estimate = unskew.train(table, attributes="hospital", validation="as-given", schedule="cosine", dry_run=True)
    assert estimate.efforts["fast"] < estimate.seconds == estimate.efforts["balanced"] < estimate.efforts["best"]
    assert unskew.train(table, effort="fast", dry_run=True).efforts == {}
    monkeypatch.setitem(lookup.FOREGROUND_PARTS, "reader", ("not-cached/model", 24))
    assert list(unskew.train(table, dry_run=True).efforts) == ["fast", "balanced"]
