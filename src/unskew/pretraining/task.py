"""SimCLR training that measures the learning speeds of Zhu et al. as it goes. It is given no labels."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from unskew.augment.parameters import ViewParameters, draw_parameters
from unskew.augment.presets import VIEW_PRESETS
from unskew.augment.views import apply_parameters
from unskew.engine.config import TrainConfig
from unskew.engine.hardware import Hardware
from unskew.engine.networks import prepare_for_training, sgd
from unskew.engine.sources import CachedImages, fetch, on_gpu_if_it_fits
from unskew.engine.task import Task
from unskew.errors import UnskewError
from unskew.images.cache import Pixels
from unskew.models.dct_cnn import CHANNELS, DctCnn
from unskew.models.encoder import Encoder
from unskew.objectives import IFM, NTXent
from unskew.pretraining.muon import Muon
from unskew.pretraining.settings import ContrastiveSettings
from unskew.sampling import defaults
from unskew.sampling.base import UniformSampler
from unskew.sampling.conditional import ConditionalSampler
from unskew.sampling.learning_speed import LearningSpeedSampler, effective_size, learning_speeds, support

BATCH_SIZE = 256
MIN_BATCHES = 16  # per epoch, at the default batch size
LEARNING_RATE = 0.5  # at BATCH_SIZE or more, and proportional to the square root of a smaller batch size
WARMUP_SHARE = 0.1
REUSE_MEASURE_EVERY = 5
SIMCLR_DEFAULTS = {"optimizer": "sgd", "temperature": 0.5}
DCT_CNN_DEFAULTS = {"optimizer": "muon", "temperature": 0.2}

STEPS = ((0.35, 0.5), (0.7, 0.75))  # until this share of the epochs, views have this share of the full side
MIN_SIZE = 12


def contrastive_defaults(settings: ContrastiveSettings, rows: int, kind: str = "") -> dict[str, Any]:
    """Return defaults, from the epochs, the rows and the kind of model, for the settings that the user did not give."""
    batch_size = settings.batch_size or max(16, min(BATCH_SIZE, rows // MIN_BATCHES))
    derived = {
        **(DCT_CNN_DEFAULTS if kind == "dct-cnn" else SIMCLR_DEFAULTS),
        "batch_size": batch_size,
        "learning_rate": round(LEARNING_RATE * min(1, batch_size / BATCH_SIZE) ** 0.5, 3),
        "learning_rate_warmup": round(WARMUP_SHARE * settings.epochs, 3),
        "warmup_epochs": defaults.warmup_epochs(settings.epochs),
        "update_every": defaults.update_every(settings.epochs),
        "measure_every": 1 if settings.measure == "exact" else REUSE_MEASURE_EVERY,
    }
    return {name: value for name, value in derived.items() if getattr(settings, name) is None}


class ProjectedEncoder(nn.Module):
    """An encoder with a projection head. It maps both views of N images, 2N×3×H×W, to 2×N×`size` embeddings."""

    def __init__(self, encoder: Encoder, size: int) -> None:
        super().__init__()
        width = CHANNELS[-1] if isinstance(encoder.backbone, DctCnn) else encoder.width
        self.encoder = encoder
        self.projector = nn.Sequential(
            nn.Linear(width, width, bias=False), nn.BatchNorm1d(width), nn.ReLU(inplace=True), nn.Linear(width, size)
        )

    def forward(self, views: Tensor) -> Tensor:
        backbone, views = self.encoder.backbone, self.encoder.normalise(views)  # the encoder would enlarge small views
        # Two crops agree in what they show, and not in its layout.
        features = backbone.feature_map(views).mean(dim=(2, 3)) if isinstance(backbone, DctCnn) else backbone(views)
        return self.projector(features).unflatten(0, (2, -1))


class ContrastiveTask(Task):
    """`settings` must include their `contrastive_defaults`. `values` are attribute values, for conditional sampling."""

    def __init__(
        self,
        encoder: Encoder,
        pixels: Pixels,
        settings: ContrastiveSettings,
        hardware: Hardware,
        seed: int,
        values: Tensor | None = None,
    ) -> None:
        assert settings.views and settings.batch_size and settings.learning_rate and settings.update_every
        assert settings.temperature and settings.measure_every and settings.warmup_epochs is not None
        self.encoder, self.pixels, self.settings, self.hardware = encoder, pixels, settings, hardware
        self.images = on_gpu_if_it_fits(CachedImages(pixels), hardware)
        self.recipe, self.measure_every = VIEW_PRESETS[settings.views], settings.measure_every
        warmup = min(1.0, (settings.learning_rate_warmup or 0) / settings.epochs)
        self.config = TrainConfig(settings.epochs, settings.batch_size, "cosine", warmup, seed)
        self.model = prepare_for_training(ProjectedEncoder(encoder, settings.projection_size), hardware)
        pair = settings.learning_rate, settings.weight_decay
        is_muon = settings.optimizer == "muon"
        self.optimizer = Muon(self.model.parameters(), *pair) if is_muon else sgd([self.model], [pair])
        ifm = settings.objective == "ifm"
        self.objective = IFM(settings.temperature, settings.epsilon) if ifm else NTXent(settings.temperature)

        # With the other samplers, this one only records speeds for the report, so its warm-up never ends.
        self.tracker = LearningSpeedSampler(
            len(pixels),
            **settings.model_dump(include={"quantile", "steepness", "smoothing", "floor", "draws"}),
            warmup_epochs=settings.warmup_epochs if settings.sampler == "learning-speed" else settings.epochs + 1,
            update_every=settings.update_every,
            seed=seed,
        )
        self.probabilities = self.tracker.probabilities
        if settings.sampler == "conditional":
            assert values is not None
            self.sampler = ConditionalSampler(values, settings.batch_size, seed)
            sizes = values.bincount().double()
            self.probabilities = 1 / (sizes[values] * sizes.count_nonzero())
        else:
            self.sampler = UniformSampler(len(pixels), seed) if settings.sampler == "uniform" else self.tracker

        self.ages = torch.full((len(pixels),), self.measure_every)  # epochs since each row was measured
        self.history: list[dict[str, float]] = []
        self.speeds: list[Tensor] = []  # smoothed, after each epoch

    def view_size(self, epoch: int) -> int:
        if self.settings.resolution == "growing":
            return growing_size(self.pixels.size, epoch, self.config.epochs)
        return _smaller(self.pixels.size, 0.5 if self.settings.resolution == "half" else 1)

    def views(self, rows: Tensor) -> Tensor:
        """Return two random views of each image, as large as in the latest epoch. All first views come first."""
        return apply_parameters(*self._images_and_parameters(rows), self.view_size(max(0, self.epoch - 1)))

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        images, parameters = self._images_and_parameters(self.hardware.shard(rows))
        step = self.compiled(self._device_loss, rows)
        loss, speeds = step(model, images, parameters, self.hardware.send(rows), self.view_size(self.epoch))
        if self.settings.measure == "reuse":
            self.tracker.update(rows, speeds)
            self.ages[rows] = 0
        return loss

    def _images_and_parameters(self, rows: Tensor) -> tuple[Tensor, ViewParameters]:
        size = self.pixels.size
        parameters = draw_parameters(self.recipe, 2 * len(rows), size, size, torch.default_generator)
        return fetch(self.images, rows.repeat(2), self.hardware), parameters.sent(self.hardware.send)

    def _device_loss(
        self, model: nn.Module, images: Tensor, parameters: ViewParameters, rows: Tensor, size: int
    ) -> tuple[Tensor, Tensor]:
        outputs = self.forward(model, apply_parameters(images, parameters, size), len(rows))
        return self.objective(outputs[0], outputs[1], rows), self._speeds(outputs)

    def end_epoch(self, loss: Tensor) -> bool:
        if not loss.isfinite():
            raise UnskewError(
                f"Pretraining diverged: the loss was NaN or infinite in epoch {self.epoch}. "
                f"Give a --learning-rate below {self.settings.learning_rate:g}."
            )
        if self.epoch == 1 and self.settings.measure == "reuse":
            self._measure_undrawn()
        self._measure((self.ages >= self.measure_every).nonzero()[:, 0])
        self.ages += 1
        if self.sampler is self.tracker:
            self.probabilities = self.tracker.probabilities
        self.speeds.append(self.tracker.speeds)
        self.history.append(
            {
                "epoch": self.epoch,
                "loss": float(loss),
                "support": support(self.probabilities),
                "effective_size": effective_size(self.probabilities),
            }
        )
        if self.sampler is not self.tracker:
            self.tracker.set_epoch(self.epoch)
        return True

    def metrics(self) -> dict[str, float]:
        return {name: value for name, value in self.history[-1].items() if name != "epoch"}

    def state_dict(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("ages", "history", "speeds", "probabilities")}
        return super().state_dict() | {"tracker": self.tracker.state_dict(), "kept": kept}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.tracker.load_state_dict(state["tracker"])
        vars(self).update(state["kept"])

    def _measure(self, rows: Tensor) -> None:
        """Measure the speeds of these rows on new views, in evaluation mode."""
        if len(rows):
            batch_size = self.hardware.evaluation_batch(self.pixels.size) // 2
            self.tracker.update(rows, self._fresh_speeds(self.model, rows, batch_size))
            self.ages[rows] = 0

    def _measure_undrawn(self) -> None:
        """Measure the rows that the first epoch did not draw, in training mode, as the other rows were measured.

        Batch norm's running statistics are still far off, so that evaluation mode would make these rows look fast.
        Smoothing starts from this measurement, and would keep the error for many epochs.
        """
        undrawn = self.ages > 0
        if not undrawn.any():
            return
        model = copy.deepcopy(self.model).train()
        for batch in UniformSampler(len(undrawn), self.config.seed).batches(0, self.config.batch_size):
            self.tracker.update(batch[undrawn[batch]], self._fresh_speeds(model, batch, len(batch))[undrawn[batch]])
        self.ages[undrawn] = 0

    def _fresh_speeds(self, model: nn.Module, rows: Tensor, batch_size: int) -> Tensor:
        def speeds_of(batch: Tensor) -> Tensor:
            return self._speeds(model(self.views(batch)))[:, None]

        return self.hardware.evaluate(speeds_of, rows, batch_size)[:, 0]

    def _speeds(self, embeddings: Tensor) -> Tensor:
        temperature = self.settings.temperature if self.settings.similarity == "exp" else None
        return learning_speeds(embeddings[0], embeddings[1], temperature)


def growing_size(full_size: int, epoch: int, epochs: int) -> int:
    """Return the side of the views in an epoch, which counts from 0. The last epoch always has the full size."""
    share = next((share for until, share in STEPS if epoch + 1 <= round(until * epochs) < epochs), 1)
    return _smaller(full_size, share)


def _smaller(full_size: int, share: float) -> int:
    return min(full_size, max(MIN_SIZE, round(share * full_size)))


def can_grow(encoder: Encoder) -> bool:
    """Return whether the encoder takes the smaller views, and gives as many features for them."""
    sizes = {max(MIN_SIZE, round(share * encoder.image_size)) for _, share in STEPS}
    try:
        return all(encoder.at_size(size).width == encoder.width for size in sizes if size < encoder.image_size)
    except UnskewError:
        return False
