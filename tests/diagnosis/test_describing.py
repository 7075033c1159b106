import json
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import unskew
from tests.cuda.simulation import simulated_gpus
from tests.scenes import QUICK, scans
from unskew.diagnosis import image_text
from unskew.diagnosis.describing import contrasting_words
from unskew.diagnosis.vocabulary import built_in_vocabulary, read_vocabulary
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.images.sources import ImageArray


@pytest.fixture(scope="module")
def erm(tmp_path_factory):
    data = scans(tmp_path_factory.mktemp("scans"), sizes={"train": (150, 5), "validation": (120, 60), "test": (9, 9)})
    return unskew.train(data, unit="patient", out=data.parent / "erm", **QUICK)


class ColourModel:
    """A stand-in that knows red and blue, and gives every other word the same score."""

    def __init__(self, hardware):
        pass

    def similarities(self, images, texts):
        type(self).seen = len(images)
        colours = np.array([images.read(row, 8).mean(axis=(0, 1)) / 255 for row in range(len(images))])
        redness = colours[:, 0] - colours[:, 2]
        return np.column_stack([0.1 + redness * (("red" in text) - ("blue" in text)) for text in texts])


def test_a_slice_is_named_by_what_sets_it_apart_and_the_words_stay_text(erm, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.runs.encoding.ImageTextModel", ColourModel)
    (tmp_path / "words.txt").write_text("stripes\n<b>[bold]red\nblue\x1b[2J\n")
    done = cli("discover", erm.folder, "--describe", "--words", tmp_path / "words.txt", "--out", tmp_path / "run")
    slices = json.loads((tmp_path / "run/run.json").read_text())["results"]["slices"]
    named = {one["label"]: one["words"] for one in slices[::-1] if one["confirmed"]}
    assert named == {"sick": ["<b>[bold]red"], "healthy": ["blue\x1b[2J"]}  # the North tints red
    assert ColourModel.seen <= 64 * len(slices) < 688
    assert "<b>[bold]red" in done.stdout and "\x1b[2J" not in done.stdout and "model-labelled guess" in done.stdout
    page = (tmp_path / "run/report.html").read_text()
    assert "&lt;b&gt;[bold]red" in page and "<b>[bold]" not in page and "model-labelled guesses" in page


def test_without_the_model_it_says_how_to_get_it_before_any_work(erm, cli, tmp_path, monkeypatch, empty_cache):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    done = cli("discover", erm.folder, "--describe", "--out", tmp_path / "run")
    assert done.exit_code == 2 and "hf download google/siglip-base-patch16-224" in done.stderr
    assert not (tmp_path / "run").exists() and not empty_cache.exists()
    assert "Add --describe" in cli("discover", erm.folder, "--words", "words.txt").stderr


@pytest.fixture(params=[nullcontext, simulated_gpus])
def any_machine(request, monkeypatch, no_network):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with request.param():
        yield


def test_similarities_match_the_library_and_are_cached(tmp_path, monkeypatch, any_machine, empty_cache):
    import transformers

    small = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = small | {"vocab_size": 5, "max_position_embeddings": 4}
    config = transformers.SiglipConfig(text_config=text, vision_config=small | {"image_size": 8, "patch_size": 4})
    torch.manual_seed(0)
    network = transformers.SiglipModel(config).eval()
    network.save_pretrained(tmp_path)
    transformers.SiglipImageProcessor(size={"height": 8, "width": 8}).save_pretrained(tmp_path)
    tokenizer = Tokenizer(models.WordLevel({"<pad>": 0, "</s>": 1, "<unk>": 2, "red": 3, "sky": 4}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr(image_text, "_download", lambda: tmp_path)

    pixels = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype=np.uint8)
    images, texts = ImageArray("three", lambda: pixels, np.arange(3)), ["red", "red sky sky sky sky"]
    with torch.no_grad():
        outputs = network(
            torch.tensor([[3, 1, 1, 1], [3, 4, 4, 1]]), torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
        )
    expected = (outputs.image_embeds @ outputs.text_embeds.T).numpy()
    model = image_text.ImageTextModel(Hardware.start(HardwareSettings.parse({"precision": "32"})))
    assert model.similarities(images, texts) == pytest.approx(expected, abs=1e-5)
    monkeypatch.delattr(image_text.ImageTextModel, "_encode_texts")
    monkeypatch.delattr("unskew.engine.features._encode")
    assert model.similarities(images, texts[::-1]) == pytest.approx(expected[:, ::-1], abs=1e-5)


def test_words_are_ranked_by_contrast_and_chance_gives_none():
    def scores(seed):
        return np.random.default_rng(seed).normal(0.05, 0.02, size=(2, 32, 300))

    assert sum(bool(contrasting_words(*scores(seed))) for seed in range(100)) <= 8
    inside, outside = scores(0)
    inside[:, [7, 3]] += [0.08, 0.04]
    inside[:, 5] = outside[:, 5] = 0.2  # the class itself fits both best
    assert contrasting_words(inside, outside) == [7, 3]
    assert contrasting_words(inside[:4], outside) == []


@pytest.mark.parametrize(
    "content",
    [
        "café\nchest drain\n".encode("utf-8-sig"),
        "café\r\n\r\n  chest   drain \r\nCAFÉ\r\n".encode("utf-16"),
        "# mine\rcafé\rchest drain".encode(),
        'café,,\n"chest drain",,\n,,\n'.encode(),
        "café, chest drain\n".encode(),
    ],
)
def test_a_words_file_is_read_as_people_save_it(tmp_path, content):
    (tmp_path / "words.txt").write_bytes(content)
    assert list(read_vocabulary(tmp_path / "words.txt")) == ["café", "chest drain"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read"),
        (b"\n# none\n", "has no words"),
        ("café".encode("cp1252"), "not UTF-8"),
        (b"{\\rtf1 sky}", "not plain text"),
        (b"PK\x03\x04\0\0", "not plain text"),
        (b"sky\n" + b"a" * 101, "line 2"),
        ("\n".join(f"w{n}" for n in range(2001)).encode(), "2,001 words"),
        (b"sky\n" * 2**19, "larger than 1 MB"),
    ],
    ids=range(8),
)
def test_a_bad_words_file_is_explained(tmp_path, content, message):
    if content is not None:
        (tmp_path / "words.txt").write_bytes(content)
    with pytest.raises(unskew.UnskewError, match=message):
        read_vocabulary(tmp_path / "words.txt")


def test_the_built_in_words_are_put_into_their_prompts():
    vocabulary = built_in_vocabulary()
    assert (vocabulary["snow"], vocabulary["a ruler"]) == ("a photo of snow", "a medical image with a ruler")
