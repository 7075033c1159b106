import numpy as np
import pytest
import torch

from unskew.engine import features
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import CachedImages
from unskew.images.cache import decode
from unskew.images.sources import ImageArray
from unskew.models.architecture import Architecture
from unskew.models.encoder import Encoder

IMAGES = np.random.default_rng(0).integers(256, size=(20, 8, 8, 3), dtype=np.uint8)
IMAGES[19] = IMAGES[0]


class Counting(Encoder):
    """Counts its images, except for the single ones on which the widths of the early layers are measured."""

    images = 0
    most = 1000

    def forward(self, images):
        if self.images + len(images) > self.most:
            raise KeyboardInterrupt
        self.images += len(images) if len(images) > 1 else 0
        return super().forward(images)


@pytest.fixture
def encoder(empty_cache):
    made = Counting(Architecture(kind="small-cnn", name="small-cnn", image_size=8))
    made.check_size()
    made.images = 0
    return made


def encode(encoder, rows, precision="32"):
    pixels = decode(ImageArray("test", lambda: IMAGES, np.arange(20)), 8)
    return features.extract_features(
        encoder, CachedImages(pixels), Hardware.start(HardwareSettings(precision=precision)), torch.tensor(rows)
    )


def test_an_image_is_encoded_once_whatever_rows_are_asked_for(encoder):
    encode(encoder, range(10))
    got = encode(encoder, [19, 12, 3, 14, 0])
    assert encoder.images == 12
    with torch.no_grad():
        assert torch.allclose(
            got, encoder(torch.from_numpy(IMAGES[[19, 12, 3, 14, 0]]).permute(0, 3, 1, 2) / 255), atol=1e-5
        )


def test_other_weights_or_another_precision_are_not_served_from_the_cache(encoder):
    encode(encoder, range(5))
    encode(encoder, range(5), precision="bf16")
    encoder.backbone[0].weight.data += 1
    encode(encoder, range(5))
    assert encoder.images == 15


def test_an_interrupted_pass_keeps_its_whole_shards_and_nothing_else(encoder, empty_cache, monkeypatch):
    monkeypatch.setattr(features, "BATCHES_PER_SHARD", 2)
    monkeypatch.setattr(Hardware, "evaluation_batch", lambda *_: 3)
    encoder.most = 10
    with pytest.raises(KeyboardInterrupt):
        encode(encoder, range(18))
    assert len(list(empty_cache.glob("features/*/*"))) == 1
    encoder.images, encoder.most = 0, 1000
    encode(encoder, range(18))
    assert encoder.images == 12


@pytest.mark.parametrize("kept", [0, 3, 500, -1])
def test_a_truncated_shard_is_computed_again(encoder, empty_cache, kept):
    first = encode(encoder, range(5))
    (shard,) = empty_cache.glob("features/*/*")
    shard.write_bytes(shard.read_bytes()[:kept])
    assert torch.equal(encode(encoder, range(5)), first)
    encode(encoder, range(5))
    assert encoder.images == 10
