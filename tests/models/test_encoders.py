"""An encoder gives the features that its own library gives, with its own preprocessing."""

import json
import socketserver
import threading

import numpy as np
import pytest
import timm
import torch
import transformers
from huggingface_hub import constants, file_download
from PIL import Image

import unskew
from tests.models.folders import timm_folder, timm_network, transformers_folder
from unskew.models.lookup import find_model, pretrained_encoder

SIZE = 32
SQUARE = {"height": SIZE, "width": SIZE}
TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
VISION = TINY | {"image_size": SIZE, "patch_size": 8, "initializer_range": 0.3}
PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, (256, 150, 60), (SIZE, SIZE, 3), dtype=np.uint8))


def encoder_of(name):
    return pretrained_encoder(*find_model(str(name), lambda kind, native: native)).eval()


def as_tensor(picture):
    return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1)[None] / 255


def saved(config, folder):
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(config).eval()
    network.save_pretrained(folder)
    return network


@pytest.mark.parametrize(("family", "mean"), [("CLIP", (0.48145466, 0.4578275, 0.40821073)), ("Siglip", (0.5,) * 3)])
def test_normalisation_is_read_from_a_whole_processor(family, mean, tmp_path):
    config = getattr(transformers, f"{family}Config")(vision_config=VISION, text_config=TINY | {"vocab_size": 9})
    network = saved(config, tmp_path)
    processor = getattr(transformers, f"{family}ImageProcessor")(size=SQUARE, crop_size=SQUARE)
    (tmp_path / "processor_config.json").write_text(f'{{"image_processor": {processor.to_json_string()}}}')
    encoder = encoder_of(tmp_path)
    assert (encoder.architecture.mean, encoder.image_size) == (mean, SIZE)
    expected = network.vision_model(**processor(PICTURE, return_tensors="pt")).pooler_output
    torch.testing.assert_close(encoder(as_tensor(PICTURE)), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("MobileViT", {"crop_size": SQUARE}),  # BGR, and not normalised
        ("EfficientNet", {"include_top": True}),  # normalised twice
        ("ViT", {"do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 50, 70]}),
        ("ViT", {"rescale_factor": 1 / 127.5, "do_normalize": False}),
    ],
)
def test_the_network_gets_the_pixels_that_its_processor_gives(family, options, tmp_path):
    network = saved(transformers.ViTConfig(**VISION), tmp_path)
    processor = getattr(transformers, f"{family}ImageProcessor")(size=SQUARE, **options)
    processor.save_pretrained(tmp_path)
    expected = network(**processor(PICTURE, return_tensors="pt")).pooler_output
    torch.testing.assert_close(encoder_of(tmp_path)(as_tensor(PICTURE)), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "config",
    [transformers.IJepaConfig(**VISION), transformers.SiglipVisionConfig(vision_use_head=False, **VISION)],
    ids=["ijepa", "siglip-without-head"],
)
def test_without_a_class_token_the_patches_are_averaged(config, tmp_path):
    network, processor = saved(config, tmp_path), transformers.ViTImageProcessor(size=SQUARE)
    processor.save_pretrained(tmp_path)
    expected = network(**processor(PICTURE, return_tensors="pt")).last_hidden_state.mean(dim=1)
    torch.testing.assert_close(encoder_of(tmp_path)(as_tensor(PICTURE)), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("mean", "std"), [([0.4], [0.2]), (0.4, 0.2), ([0.4] * 3, [0.2] * 3)])
def test_a_one_channel_transformers_model_gets_gray_images(mean, std, tmp_path):
    network = saved(transformers.ViTConfig(num_channels=1, **VISION), tmp_path)
    transformers.ViTImageProcessor(size=SQUARE, image_mean=mean, image_std=std).save_pretrained(tmp_path)
    gray = as_tensor(PICTURE.convert("L"))
    expected = network((gray[:, :1] - 0.4) / 0.2).pooler_output
    torch.testing.assert_close(encoder_of(tmp_path)(gray), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("stated", [{"model_args": {"in_chans": 1}}, {}])
def test_a_one_channel_timm_model_is_trained_on_and_stored(stated, table, tmp_path):
    network = timm.create_model("test_resnet", in_chans=1, num_classes=0).eval()
    timm.models.save_for_hf(network, tmp_path / "model", safe_serialization=True)
    trained = network.pretrained_cfg | {"input_size": [3 if stated else 1, 8, 8], "mean": [0.4], "std": [0.2]}
    config = {"architecture": "test_resnet", "num_classes": 0, "pretrained_cfg": trained} | stated
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    run = unskew.train(table, model=tmp_path / "model", image_size=SIZE, epochs=1, weight_decay=1, out=tmp_path / "run")
    expected = network((torch.from_numpy(np.array(PICTURE.convert("F")))[None, None] / 255 - 0.4) / 0.2)
    torch.testing.assert_close(unskew.load(run).encoder(as_tensor(PICTURE)), expected, atol=1e-4, rtol=0)


def test_a_model_of_other_channels_is_refused(tmp_path):
    saved(transformers.ViTConfig(num_channels=13, **VISION), tmp_path)
    with pytest.raises(unskew.UnskewError, match="takes 13 channels"):
        encoder_of(tmp_path)


def test_a_missing_processor_is_warned_of_and_a_broken_one_refused(tmp_path, caplog):
    encoder_of(transformers_folder(tmp_path))
    assert "ImageNet's mean" in caplog.text
    (tmp_path / "processor_config.json").write_text("{")
    with pytest.raises(unskew.UnskewError, match="could not be loaded"):
        encoder_of(tmp_path)


def test_an_mlp_too_large_to_allocate_is_refused(table, tmp_path):
    with pytest.raises(unskew.UnskewError, match=r"103 GB.*smaller --image-size"):
        unskew.train(table, model="mlp", image_size=4096, out=tmp_path / "run")


@pytest.fixture
def silent_hub(tmp_path, monkeypatch):
    """Yield the connections made to a hub that never answers. The hub cache is `tmp_path`."""
    connections = []

    def stay_silent(_, client, __):
        connections.append(client)
        threading.Event().wait(0.1)  # then hang up, so that a request fails a test instead of blocking it

    with socketserver.TCPServer(("127.0.0.1", 0), stay_silent) as server:
        address = f"http://127.0.0.1:{server.server_address[1]}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr("time.sleep", lambda _: None)
        assert file_download.hf_hub_url("lab/model", "config.json").startswith(address)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield connections
        server.shutdown()


def snapshot(cache, repository):
    folder = cache / f"models--{repository.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text("a" * 40)
    return folder / "snapshots" / ("a" * 40)


@pytest.mark.parametrize("name", ["lab/transformer", "lab/timm-model", "test_resnet"])
def test_a_cached_model_is_used_without_a_connection(name, silent_hub, tmp_path):
    if name == "lab/transformer":
        weight = saved(transformers.ViTConfig(**VISION), folder := snapshot(tmp_path, name)).embeddings.cls_token
        transformers.ViTImageProcessor().save_pretrained(folder)
    else:
        weight = timm_network().conv1[0].weight
        folder = timm_folder(snapshot(tmp_path, name if "/" in name else "timm/test_resnet.r160_in1k"))
        if "/" not in name:  # timm fetches only the weights of a model that it knows by name
            (folder / "config.json").unlink()
    assert torch.equal(next(encoder_of(name).parameters()), weight)
    assert silent_hub == []


def test_a_model_cached_without_its_processor_is_used_with_a_warning(silent_hub, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("unskew.models.hub.CONNECTION_TIMEOUT", 0.05)
    transformers_folder(snapshot(tmp_path, "lab/model"))
    assert encoder_of("lab/model").width == 32
    assert len(silent_hub) <= 2  # one short request for the model, and the client's own for its settings
    assert "ImageNet's mean" in caplog.text
