"""A command does not import the slow libraries that it has no use for."""

import subprocess
import sys

import numpy as np
import pandas as pd

import unskew
from tests.models.folders import transformers_network

SLOW = {"transformers", "timm", "torchvision", "torch._dynamo", "sympy", "lightning_fabric", "sklearn", "scipy.stats"}


def imported_by(*words):
    command = [sys.executable, "-X", "importtime", "-m", "unskew", *map(str, words)]
    finished = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", errors="replace")
    lines = [line for line in finished.stderr.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip() for line in lines}


def test_training_on_feature_vectors_imports_no_library_of_models(tmp_path):
    generator = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", generator.normal(size=(200, 4)))
    pd.DataFrame({"label": generator.integers(2, size=200)}).to_csv(tmp_path / "rows.csv", index=False)
    modules = imported_by("train", tmp_path / "rows.csv", "--features", tmp_path / "x.npy", "--out", tmp_path / "run")
    assert "torch" in modules
    unused = {"huggingface_hub.file_download", "huggingface_hub.errors", "scipy.optimize", "scipy.ndimage"}
    assert modules & (SLOW | unused) == set()


def test_a_run_whose_features_are_cached_saves_the_same_model_without_transformers(table, tmp_path):
    transformers_network().dinov2.save_pretrained(model := tmp_path / "model")
    first = unskew.compare(table, model=model, image_size=16, out=tmp_path / "first")
    modules = imported_by("compare", table, "--model", model, "--image-size", 16, "--out", tmp_path / "second")
    assert "torch" in modules
    assert modules & SLOW == set()
    assert (tmp_path / "second/model.safetensors").read_bytes() == (first.folder / "model.safetensors").read_bytes()
