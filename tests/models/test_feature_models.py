"""Models whose input is feature vectors."""

import numpy as np
import pytest
import torch

from unskew import UnskewError
from unskew.models.architecture import Architecture, SavedModel
from unskew.models.encoder import Classifier, Encoder
from unskew.models.onnx import write_onnx
from unskew.models.storage import describe_model, load_model, save_model

FEATURES = Architecture(kind="features", name="features", image_size=0, features=3)
VECTORS = torch.tensor([[1.0, 2.0, 3.0], [0.0, -1.0, 0.5]])
LOGITS = [[1.0, 5.5], [0.0, 0.0]]


@pytest.fixture
def classifier():
    model = Classifier(Encoder(FEATURES), ["a", "b"]).eval()
    model.head.load_state_dict({"weight": torch.tensor([[1.0, 0, 0], [0, 1, 1]]), "bias": torch.tensor([0, 0.5])})
    return model


def test_the_encoder_is_the_identity():
    assert Encoder(FEATURES).width == 3
    assert torch.equal(Encoder(FEATURES)(VECTORS), VECTORS)


def test_it_is_saved_and_loaded(classifier, tmp_path):
    save_model(classifier, tmp_path / "model.safetensors")
    saved = SavedModel.model_validate_json(describe_model(classifier).model_dump_json())
    assert load_model(saved, tmp_path / "model.safetensors")(VECTORS).tolist() == LOGITS


@pytest.mark.parametrize("shape", [(3,), (2, 4), (2, 3, 8, 8)])
def test_another_shape_is_refused(classifier, shape):
    with pytest.raises(UnskewError, match=rf"N×3 feature vectors.*{shape[-1]},?\)"):
        classifier(torch.zeros(shape))


def test_the_onnx_file_takes_features(onnxruntime, classifier, tmp_path):
    write_onnx(classifier, tmp_path / "model.onnx")
    (logits,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["logits"], {"features": VECTORS.numpy()})
    np.testing.assert_allclose(logits, LOGITS, atol=1e-6)


def test_a_failed_export_on_an_old_torch_asks_for_a_newer_one(classifier, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise AttributeError("module 'onnxscript' has no attribute 'ir'")

    monkeypatch.setattr(torch, "__version__", "2.6.0+cpu")
    monkeypatch.setattr(torch.onnx, "export", fail)
    with pytest.raises(UnskewError, match=r"needs torch 2\.9 or newer"):
        write_onnx(classifier, tmp_path / "model.onnx")
