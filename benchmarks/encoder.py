"""The default frozen encoder beside a plain transformers loop, and `--effort best`'s encoder beside the default."""

from collections.abc import Iterator

import torch
import transformers

from benchmarks.timing import Ratio, seconds
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.models.lookup import foreground_encoder
from unskew.runs.initial_model import DEFAULT_MODEL, named_model

IMAGES, PLAIN_BATCH = 32, 32


def frozen_encoder(hardware: Hardware) -> Iterator[Ratio]:
    """All three run in the processor's best precision, on images that are already decoded."""
    hardware = Hardware.start(HardwareSettings(device="cpu"))
    default, best = named_model(None, None, 0, lambda: 224).encoder, foreground_encoder()
    network = transformers.AutoModel.from_pretrained(DEFAULT_MODEL).eval()
    small, large = (torch.randint(256, (IMAGES, 3, side, side), dtype=torch.uint8) for side in (224, 336))

    def plain() -> None:
        with torch.inference_mode(), hardware.autocast():
            for batch in small.split(PLAIN_BATCH):
                network(pixel_values=(batch / 255 - default.mean) / default.std)

    rivals = {"default": lambda: extract_features(default, small, hardware), "plain": plain}
    taken = seconds(rivals | {"best": lambda: extract_features(best, large, hardware)})
    rates = (IMAGES / taken[name] for name in rivals)
    yield Ratio(f"the default encoder, {hardware.description}", "a transformers loop", *rates, "images a second")
    yield Ratio("time of --effort best's encoder", "the default", taken["best"], taken["default"], "seconds")
