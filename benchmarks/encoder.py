"""The frozen encoder of each effort, beside a plain transformers loop or the default."""

from collections.abc import Iterator
from functools import partial

import torch
import transformers

from benchmarks.timing import Ratio, seconds
from unskew.comparison.fast import at_fast_size
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.models.encoder import Encoder
from unskew.models.lookup import foreground_encoder
from unskew.runs.initial_model import DEFAULT_MODEL, named_model

IMAGES, FAST_IMAGES, PLAIN_BATCH = 32, 128, 32


def frozen_encoder(hardware: Hardware) -> Iterator[Ratio]:
    """All three run in the processor's best precision, on images that are already decoded."""
    hardware = Hardware.start(HardwareSettings(device="cpu"))
    default, best = named_model(None, None, 0, lambda: 224).encoder, foreground_encoder()
    network = transformers.AutoModel.from_pretrained(DEFAULT_MODEL).eval()
    small, large = (torch.randint(256, (IMAGES, 3, side, side), dtype=torch.uint8) for side in (224, 336))

    plain = partial(_plain_loop, network, default, small, hardware)
    rivals = {"default": lambda: extract_features(default, small, hardware), "plain": plain}
    taken = seconds(rivals | {"best": lambda: extract_features(best, large, hardware)})
    rates = (IMAGES / taken[name] for name in rivals)
    yield Ratio(f"the default encoder, {hardware.description}", "a transformers loop", *rates, "images a second")
    yield Ratio("time of --effort best's encoder", "the default", taken["best"], taken["default"], "seconds")


def fast_encoder(hardware: Hardware) -> Iterator[Ratio]:
    """The plain loop runs in float32, at the fast size and at the model's own."""
    quickest = Hardware.start(HardwareSettings(device="cpu")).with_int8()
    fast = at_fast_size(named_model(None, None, 0, lambda: 224).encoder)
    network = transformers.AutoModel.from_pretrained(DEFAULT_MODEL).eval()
    sides = (fast.image_size, 224)
    images = {side: torch.randint(256, (FAST_IMAGES, 3, side, side), dtype=torch.uint8) for side in sides}
    rivals = {f"{side} px": partial(_plain_loop, network, fast, images[side], hardware) for side in sides}
    taken = seconds(rivals | {"fast": lambda: extract_features(fast, images[fast.image_size], quickest)})
    for name in rivals:
        rates = (FAST_IMAGES / taken["fast"], FAST_IMAGES / taken[name])
        yield Ratio(f"--effort fast, {quickest.description}", f"a float32 loop at {name}", *rates, "images a second")


def _plain_loop(network: torch.nn.Module, encoder: Encoder, images: torch.Tensor, hardware: Hardware) -> None:
    with torch.inference_mode(), hardware.autocast():
        for batch in images.split(PLAIN_BATCH):
            network(pixel_values=(batch / 255 - encoder.mean) / encoder.std)
