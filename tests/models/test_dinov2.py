import copy
import json

import pandas as pd
import pytest
import torch
import transformers

import unskew
from unskew.engine import frozen_blocks, hardware
from unskew.engine.devices import has_int8, has_vector_bf16
from unskew.models import bf16, dinov2
from unskew.models.int8 import Int8Linear

SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "image_size": 16, "patch_size": 4}


def network(config=transformers.Dinov2Config, **settings):
    torch.manual_seed(0)
    config = config(initializer_range=0.2, **SIZES | settings)
    return transformers.AutoModel.from_config(config, attn_implementation="eager").eval()


@pytest.mark.parametrize(
    "settings", [{}, {"use_swiglu_ffn": True}, {"config": transformers.Dinov2WithRegistersConfig}], ids=str
)
def test_the_short_pass_gives_the_features_and_the_attention_of_transformers(settings):
    model, pixels = network(**settings), torch.rand(3, 3, 24, 24)
    expected = model(pixels, output_attentions=True)
    for blocks in (0, 2):
        features, attention = dinov2.class_token(model, dinov2.embed(model, pixels, blocks), blocks)
        torch.testing.assert_close(features, expected.pooler_output)
        torch.testing.assert_close(attention, expected.attentions[-1][:, :, 0])


def test_tune_last_runs_the_frozen_blocks_once_and_trains_the_same_model(table, tmp_path, monkeypatch):
    network().save_pretrained(tmp_path / "model")
    options = {"model": tmp_path / "model", "attributes": "hospital", "image_size": 16, "tune_last": 2, "epochs": 3}
    options |= {"learning_rate": 0.01, "weight_decay": 0, "precision": "32", "methods": ["erm", "lisa"]}
    embed, counts = dinov2.embed, []
    monkeypatch.setattr(dinov2, "embed", lambda *given: counts.append((len(given[1]), given[2:])) or embed(*given))
    once = unskew.compare(table, out=tmp_path / "once", **options)
    assert sum(count for count, blocks in counts if blocks) == (pd.read_csv(table)["split"] != "test").sum()

    monkeypatch.setattr(frozen_blocks, "MAX_BYTES", 0)
    always = unskew.compare(table, out=tmp_path / "always", **options)
    losses = [pd.read_csv(run.folder / "history.csv")["loss"].tolist() for run in (once, always)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-4) and len(losses[0]) == 6


@pytest.mark.skipif(not has_vector_bf16(torch.device("cpu")), reason="needs AVX-512's bf16")
@pytest.mark.parametrize("most_tokens", [bf16.MOST_TOKENS, 0])
@pytest.mark.parametrize("settings", [{}, {"use_swiglu_ffn": True, "qkv_bias": False}], ids=str)
def test_the_faster_bf16_layers_are_close_to_float32(settings, most_tokens, monkeypatch):
    monkeypatch.setattr(bf16, "MOST_TOKENS", most_tokens)
    exact, pixels = network(**settings), torch.randn(3, 3, 24, 24)
    rounded = copy.deepcopy(exact).bfloat16()
    bf16.speed_up(rounded)
    with torch.no_grad():
        expected, tokens = dinov2.embed(exact, pixels, 2), dinov2.embed(rounded, pixels.bfloat16(), 2)
    assert (tokens - expected).norm() / expected.norm() < 0.02
    assert exact.config._attn_implementation == "eager"


def test_bf16_attention_is_accurate_when_the_keys_share_a_large_offset():
    torch.manual_seed(0)
    queries, keys, values = torch.randn(3, 2, 2, 50, 16).bfloat16()
    keys += 50
    expected = torch.nn.functional.scaled_dot_product_attention(queries.float(), keys.float(), values.float())
    outputs, _ = bf16._attend(None, queries, keys, values, None, scaling=0.25)
    assert (outputs.transpose(1, 2) - expected).norm() / expected.norm() < 0.02


needs_int8 = pytest.mark.skipif(not has_int8(torch.device("cpu")), reason="int8 needs an x86 processor")


@needs_int8
def test_int8_is_close_to_float32_whatever_else_is_in_the_batch():
    torch.manual_seed(0)
    layer, tokens = torch.nn.Linear(64, 24), torch.randn(3, 5, 64)
    tokens[1] *= 1000
    tokens[2, 0] = 0
    layer.weight.data[0], tokens[2, 1] = 0.1, 1  # the largest products, which could overflow
    with torch.no_grad():
        expected, outputs = layer(tokens), Int8Linear(layer)(tokens)
        assert ((outputs - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < 0.03
        assert Int8Linear(layer)(tokens[:1]).equal(outputs[:1])


@needs_int8
def test_fast_encodes_in_int8_and_saves_the_float32_weights(table, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda device: False)
    network().save_pretrained(tmp_path / "model")
    options = {"model": tmp_path / "model", "attributes": "hospital", "image_size": 16, "method": "erm"}
    variants = {"fast": {"effort": "fast"}, "exact": {"effort": "fast", "precision": 32}, "default": {}}
    variants |= {"asked": {"precision": "int8"}, "threshold": {"effort": "fast", "sensitivity": 0.8}}
    runs = {name: unskew.train(table, out=tmp_path / name, **options | given) for name, given in variants.items()}
    precisions = {
        name: json.loads((tmp_path / name / "run.json").read_text())["settings"]["precision"] for name in runs
    }
    assert precisions == {"fast": "int8", "exact": "32", "default": "32", "asked": "int8", "threshold": "32"}

    fast, exact = (
        pd.read_csv(tmp_path / name / "predictions.csv").filter(like="probability") for name in ("fast", "exact")
    )
    assert 0 < (fast - exact).abs().mean().max() < 0.05
    assert unskew.load(tmp_path / "fast").encoder.fingerprint() == unskew.load(tmp_path / "exact").encoder.fingerprint()
