"""An encoder whose loading is put off behaves as one that was loaded at once."""

import copy
import os
import pickle
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.models.folders import transformers_folder, transformers_network
from unskew.models.deferred import DeferredBackbone, load_backbone
from unskew.models.encoder import Classifier, Encoder
from unskew.models.lookup import find_model, pretrained_encoder
from unskew.models.storage import save_model

IMAGES = torch.rand(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def folder(tmp_path, empty_cache):
    transformers_network().dinov2.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def encoder_of(folder):
    return pretrained_encoder(*find_model(str(folder), lambda kind, native: 16))


def loaded_at_once(folder):
    architecture, source = find_model(str(folder), lambda kind, native: 16)
    return Encoder(architecture, load_backbone(architecture, source))


def test_the_width_the_fingerprint_and_the_saved_file_need_no_network(folder, tmp_path):
    encoder_of(folder).check_size()
    deferred, loaded = Classifier(encoder_of(folder), ["a", "b"]).eval(), Classifier(loaded_at_once(folder), ["a", "b"])
    loaded.head = deferred.head
    save_model(deferred, tmp_path / "deferred")
    save_model(loaded, tmp_path / "loaded")
    assert (tmp_path / "deferred").read_bytes() == (tmp_path / "loaded").read_bytes()
    assert (deferred.encoder.width, deferred.encoder.fingerprint()) == (32, loaded.encoder.fingerprint())
    assert isinstance(deferred.encoder.backbone, DeferredBackbone)


@pytest.mark.parametrize(
    "use",
    [lambda encoder: encoder, copy.deepcopy, lambda encoder: pickle.loads(pickle.dumps(encoder)), Encoder.float],
    ids=["called", "copied", "pickled", "converted"],
)
def test_the_network_is_loaded_when_it_is_used_even_if_its_files_are_gone(use, folder):
    encoder, expected = encoder_of(folder).eval(), loaded_at_once(folder).eval()(IMAGES)
    shutil.rmtree(folder)
    random_state = torch.get_rng_state()
    encoder = use(encoder)
    assert torch.equal(encoder(IMAGES), expected)
    assert not any(layer.training for layer in encoder.modules())
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_network_that_was_first_used_for_inference_can_be_trained(folder):
    encoder = encoder_of(folder)
    before = encoder.fingerprint()
    with torch.inference_mode():
        encoder(IMAGES)
    encoder(IMAGES)[0, 0].backward()
    torch.optim.SGD(encoder.parameters(), lr=1).step()
    assert encoder.fingerprint() != before


def test_changed_weights_of_the_same_size_and_date_get_another_fingerprint(folder):
    path = folder / "model.safetensors"
    before, status = encoder_of(folder).fingerprint(), path.stat()
    save_file({name: tensor + 1 for name, tensor in load_file(path).items()}, path, {"format": "pt"})
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert before != encoder_of(folder).fingerprint() == loaded_at_once(folder).fingerprint()


def test_a_changed_processor_is_read_again(folder):
    for mean in (0.25, 0.5):
        transformers.ViTImageProcessor(image_mean=[mean] * 3).save_pretrained(folder)
        assert encoder_of(folder).architecture.mean == (mean,) * 3


def test_a_file_with_other_names_or_another_precision_is_loaded_at_once(folder, tmp_path):
    transformers_network().dinov2.bfloat16().save_pretrained(folder)
    for source in (folder, transformers_folder(tmp_path / "classifier")):
        assert not isinstance(encoder_of(source).backbone, DeferredBackbone)


def test_a_truncated_or_unwritable_cache_changes_nothing(folder, empty_cache):
    expected = encoder_of(folder).fingerprint()
    for path in empty_cache.glob("models/*"):
        path.write_bytes(path.read_bytes()[:9])
    assert encoder_of(folder).fingerprint() == expected
    shutil.rmtree(empty_cache)
    empty_cache.touch()
    assert encoder_of(folder).fingerprint() == expected
