"""Runs open whichever version of transformers wrote them, although it renames its parameters between versions.

unskew 0.1.0 wrote `transformers-5.0/` and `transformers-5.27/` under those versions. They are never made again.
`outputs.json` holds what each model gave for `IMAGES` at the time.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

import unskew
from tests.scenes import scans

HERE = Path(__file__).parent
IMAGES = (torch.arange(384.0) * 0.37).sin().abs().view(2, 3, 8, 8)
SIZES = {"train": (10, 4), "validation": (6, 6), "test": (2, 2)}
OLD, NEW = "transformers-5.0", "transformers-5.27"


def names(run):
    return set(load_file(run / "model.safetensors"))


@pytest.mark.parametrize("version", [OLD, NEW])
@pytest.mark.parametrize("name", ["dinov2", "dinov2-swiglu-weights", "vit-pretrain", "clip", "siglip", "swin"])
def test_a_stored_model_gives_its_recorded_outputs(version, name, no_network):
    assert names(HERE / OLD / name) != names(HERE / NEW / name)
    recorded = torch.tensor(json.loads((HERE / version / "outputs.json").read_text())[name])
    generator = torch.get_rng_state()
    torch.testing.assert_close(unskew.load(HERE / version / name)(IMAGES), recorded, atol=1e-4, rtol=0)
    assert torch.equal(torch.get_rng_state(), generator)


@pytest.mark.parametrize("version", [OLD, NEW])
def test_a_stored_run_serves_later_commands_which_store_the_published_names(version, tmp_path):
    run, table = HERE / version / "dinov2", scans(tmp_path, SIZES)
    then = pd.read_csv(run / "predictions.csv", index_col="path")["probability:sick"]
    unskew.predict(run, table, out=tmp_path / "predicted.csv")
    now = pd.read_csv(tmp_path / "predicted.csv", index_col="path")["probability:sick"]
    assert now[then.index].tolist() == pytest.approx(then.tolist(), abs=1e-4)

    unskew.train(table, model=run, epochs=1, weight_decay=1, out=tmp_path / "later")
    assert names(tmp_path / "later") == names(HERE / OLD / "dinov2")
    assert torch.equal(unskew.load(tmp_path / "later").encoder(IMAGES), unskew.load(run).encoder(IMAGES))


@pytest.mark.parametrize("version", [OLD, NEW])
@pytest.mark.parametrize("damage", ["missing", "reshaped", "surplus", "truncated"])
def test_a_damaged_file_is_refused(version, damage, tmp_path):
    file = shutil.copytree(HERE / version / "dinov2", tmp_path / "run") / "model.safetensors"
    state = {name: tensor.clone() for name, tensor in load_file(file).items()}
    name = next(name for name in state if name.endswith(("query.weight", "q_proj.weight")))
    if damage == "missing":
        del state[name]
    elif damage == "reshaped":
        state[name] = state[name][:4]
    elif damage == "surplus":
        state[name.replace(".0.", ".1.")] = state[name].clone()
    save_file(state, file)
    if damage == "truncated":
        file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(unskew.UnskewError, match="damaged"):
        unskew.load(file.parent)
