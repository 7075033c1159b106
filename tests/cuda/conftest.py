import pytest
import torch
import transformers
from huggingface_hub import constants

from tests import scenes

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "mlp_ratio": 2}
# The default model and the two of --effort best, with their sizes of image and patch.
DINOV2 = {
    "facebook/dinov2-small": (transformers.Dinov2Config, 8, 4),
    "facebook/dinov2-with-registers-small": (transformers.Dinov2WithRegistersConfig, 224, 56),
    "facebook/dinov2-base": (transformers.Dinov2Config, 336, 84),
}


@pytest.fixture(scope="session")
def hub_cache(tmp_path_factory):
    """A Hugging Face cache in which every DINOv2 that unskew uses by default is tiny."""
    cache, revision = tmp_path_factory.mktemp("hub"), "a" * 40
    for name, (config, image_size, patch_size) in DINOV2.items():
        repository = cache / f"models--{name.replace('/', '--')}"
        (repository / "refs").mkdir(parents=True)
        (repository / "refs/main").write_text(revision)
        torch.manual_seed(0)
        settings = config(image_size=image_size, patch_size=patch_size, initializer_range=0.2, **SIZES)
        transformers.AutoModel.from_config(settings).save_pretrained(repository / "snapshots" / revision)
        processor = transformers.ViTImageProcessor(size={"height": image_size, "width": image_size})
        processor.save_pretrained(repository / "snapshots" / revision)
    return cache


@pytest.fixture
def offline(hub_cache, monkeypatch, no_network, empty_cache, tmp_path):
    """A machine with no network but with the tiny models, in an empty working directory."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(hub_cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small_table(tmp_path_factory):
    sizes = {"train": (16, 12), "validation": (12, 12), "test": (4, 4)}
    return scenes.scans(tmp_path_factory.mktemp("small"), sizes=sizes)
