"""Under `--tune-last`, a DINOv2's frozen blocks give the same tokens in every epoch, so they run only once."""

from dataclasses import dataclass, field
from typing import Any, Self

import torch
from torch import Tensor

from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, Source, load_inputs
from unskew.feedback import track
from unskew.models import dinov2
from unskew.models.encoder import Classifier, Encoder

MAX_BYTES = 4 * 2**30  # larger data sets go through the whole network in every epoch
CHUNK_ROWS = 256


@dataclass
class FrozenTokens:
    """A source of the tokens after the first `blocks` blocks, for `rows` of `images`. Call `computed` before use."""

    encoder: Encoder
    images: CachedImages
    rows: Tensor  # sorted
    blocks: int
    shape: torch.Size  # of one image's tokens
    values: Tensor | None = field(default=None, repr=False)

    @classmethod
    def if_possible(cls, encoder: Encoder, source: Source, rows: Tensor, tuned_blocks: int) -> Self | None:
        """Return None for other networks, for tokens that need too much memory, and for inputs that may be random."""
        if not (dinov2.is_supported(encoder.architecture) and isinstance(source, CachedImages)):
            return None
        network = encoder.backbone.get_submodule("network")
        with torch.no_grad():
            blank = dinov2.embed(network, encoder.preprocess(torch.zeros(1, *encoder.architecture.input_shape)))[0]
        blocks = len(dinov2.blocks_of(network)) - tuned_blocks
        fits = len(rows) * blank.nbytes <= MAX_BYTES
        return cls(encoder, source, rows, blocks, blank.shape) if blocks > 0 and fits else None

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Tensor) -> Tensor:
        assert self.values is not None
        return self.values[torch.searchsorted(self.rows, rows)]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"values": None}  # a Slurm job computes its own

    def computed(self, hardware: Hardware) -> Self:
        """Compute the tokens of all rows on the first call, and return this source.

        They are not computed on demand, because an image's rounding errors depend on the other images in its batch,
        and a method's result would then depend on which methods ran before it.
        """
        if self.values is None:
            encoder = self.encoder.to(hardware.device).eval()
            network, values = encoder.backbone.get_submodule("network"), torch.empty(len(self.rows), *self.shape)

            def encode(rows: Tensor) -> Tensor:
                pixels = encoder.preprocess(load_inputs(self.images, rows, hardware))
                return dinov2.embed(network, pixels, self.blocks).flatten(1)

            batch_size = hardware.evaluation_batch(encoder.image_size)
            with track("Running the frozen blocks", len(self.rows)) as advance:
                for rows, part in zip(self.rows.split(CHUNK_ROWS), values.split(CHUNK_ROWS), strict=True):
                    part.copy_(hardware.evaluate(encode, rows, batch_size, advance).view_as(part))
            self.values = values
            encoder.cpu()
        return self


def classify_tokens(classifier: Classifier, tokens: Tensor, blocks: int) -> Tensor:
    """Return the logits of the images that have these tokens after the first `blocks` blocks."""
    return classifier.classify(dinov2.class_token(classifier.encoder.backbone.network, tokens, blocks)[0])
