"""Learning-speed aware sampling (Zhu et al., Algorithm 1): rows that are learnt slowly are drawn more often."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import torch
from torch import Tensor
from torch.nn import functional

from unskew import feedback
from unskew.errors import UnskewError
from unskew.sampling import defaults
from unskew.sampling.base import EpochSampler
from unskew.sampling.defaults import COLLAPSED_SHARE

_NEVER = -1


def learning_speeds(first: Tensor, second: Tensor, temperature: float | None = 0.5) -> Tensor:
    """Return the learning speed of each of N images: how similar the embeddings of its two views are, in float32.

    Args:
        first: The N×D embeddings of one view of each image.
        second: The N×D embeddings of the other view.
        temperature: T in the result exp(cos/T). With None, the result is the cosine itself.

    >>> learning_speeds(torch.eye(2), torch.tensor([[1.0, 0.0], [1.0, 0.0]]))
    tensor([7.3891, 1.0000])
    """
    cosines = functional.cosine_similarity(first.detach().float(), second.detach().float(), dim=1)
    return cosines if temperature is None else (cosines / temperature).exp()


def sampling_weights(speeds: Tensor, *, quantile: float, steepness: float) -> Tensor:
    """Return max(0, s* − steepness·(speed − s*)), where s* is that `quantile` of the speeds (Zhu et al., equation 3).

    >>> sampling_weights(torch.tensor([0.5, 0.6, 0.7]), quantile=0.5, steepness=10)
    tensor([1.6000, 0.6000, 0.0000])
    """
    threshold = _quantile(speeds, quantile)
    return (threshold - steepness * (speeds - threshold)).clamp(min=0)


def _quantile(values: Tensor, quantile: float) -> Tensor:
    """Compute `Tensor.quantile` without its limit of 2²⁴ values."""
    rank = quantile * (len(values) - 1)
    below, above = (values.kthvalue(whole + 1).values for whole in (math.floor(rank), math.ceil(rank)))
    return below.lerp(above, rank % 1)


class LearningSpeedSampler(EpochSampler):
    """Yields `size` rows per epoch, and slowly learnt rows more often. Report the rows' speeds with `update`.

    An epoch begins with `set_epoch`, or else with each new iteration. The previous epoch's measurements then enter
    each row's moving average, and the sampling probabilities are updated if the schedule says so.

    Args:
        size: The number of rows in the data set.
        quantile: The paper's r. The threshold s* is this quantile of the speeds; 0.01 is the slowest 1%.
        steepness: The paper's γ. A row faster than s*·(1 + 1/γ) has weight zero.
        smoothing: The paper's η, the weight of a new measurement in the moving average.
        warmup_epochs: The number of initial epochs with uniform sampling. See `defaults.warmup_epochs`.
        update_every: The number of epochs between updates of the probabilities. See `defaults.update_every`.
        floor: The fraction of draws that stay uniform. With the paper's 0, also give `update` rows that were not
            drawn, or a row of weight zero may never be drawn again.
        draws: "systematic" gives each row its expected count, rounded at random, so that a uniform epoch is a
            permutation. "independent" draws with replacement, as the paper does.
        seed: Processes with the same seed that are given the same speeds draw the same rows.

    >>> sampler = LearningSpeedSampler(4, warmup_epochs=1)
    >>> sampler.update([0, 1, 2, 3], [1.0, 5.0, 5.0, 5.0])
    >>> sampler.set_epoch(1)
    >>> sampler.probabilities.tolist()
    [0.625, 0.125, 0.125, 0.125]
    """

    def __init__(
        self,
        size: int,
        *,
        quantile: float = defaults.QUANTILE,
        steepness: float = defaults.STEEPNESS,
        smoothing: float = defaults.SMOOTHING,
        warmup_epochs: int = defaults.WARMUP_EPOCHS,
        update_every: int = defaults.UPDATE_EVERY,
        floor: float = defaults.FLOOR,
        draws: defaults.Draws = defaults.DRAWS,
        seed: int = 0,
    ) -> None:
        super().__init__(seed)
        for name, value, valid, wanted in [
            ("size", size, size >= 1, "1 or more"),
            ("quantile", quantile, 0 <= quantile <= 1, "from 0 to 1"),
            ("steepness", steepness, 0 <= steepness < math.inf, "a finite number, 0 or more"),
            ("smoothing", smoothing, 0 < smoothing <= 1, "above 0 and at most 1"),
            ("warmup_epochs", warmup_epochs, warmup_epochs >= 0, "0 or more"),
            ("update_every", update_every, update_every >= 1, "1 or more"),
            ("floor", floor, 0 <= floor <= 1, "from 0 to 1"),
            ("draws", draws, draws in get_args(defaults.Draws), " or ".join(get_args(defaults.Draws))),
        ]:
            if not valid:
                raise UnskewError(f"The sampler's {name} must be {wanted}, not {value!r}.")
        self.size = size
        self.quantile = quantile
        self.steepness = steepness
        self.smoothing = smoothing
        self.warmup_epochs = warmup_epochs
        self.update_every = update_every
        self.floor = floor
        self.draws = draws

        self._probabilities = self._uniform()
        self._smoothed = torch.full((size,), torch.nan, dtype=torch.float32)  # without the current epoch
        self._measurements: list[tuple[Tensor, Tensor]] = []  # the current epoch's rows and speeds, on any device
        self._measured_epoch = 0
        self._last_update = _NEVER

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[int]:
        self.set_epoch(self.epoch)
        return super().__iter__()

    def update(self, rows: Tensor | Sequence[int], speeds: Tensor | Sequence[float]) -> None:
        """Record the speeds of some rows, such as a batch's `learning_speeds`. This does not synchronise the GPU.

        A row's measurements within one epoch are averaged. Speeds that are not finite are ignored.
        """
        rows, speeds = torch.as_tensor(rows), torch.as_tensor(speeds)
        if rows.ndim != 1 or rows.shape != speeds.shape:
            raise UnskewError(
                f"update takes one speed per row, but got rows of shape {tuple(rows.shape)} "
                f"and speeds of shape {tuple(speeds.shape)}."
            )
        self._measurements.append((rows.to(torch.int64, copy=True), speeds.detach().to(torch.float32, copy=True)))

    def set_epoch(self, epoch: int) -> None:
        """Begin `epoch`. A second call with the same epoch changes nothing."""
        super().set_epoch(epoch)
        if epoch == self._measured_epoch:
            return
        self._smoothed, self._measurements, self._measured_epoch = self.speeds, [], epoch
        due = self._last_update == _NEVER or epoch >= self._last_update + self.update_every
        if epoch >= self.warmup_epochs and due:
            self._probabilities = (1 - self.floor) * self._weighted() + self.floor / self.size
            self._last_update = epoch
            self._warn_of_collapse()

    def draw(self, epoch: int) -> Tensor:
        """Return an epoch's rows under the current probabilities. Call `set_epoch` first to update them."""
        generator = self.generator(epoch)
        if self.draws == "independent":
            return independent_draw(self._probabilities, self.size, generator)
        if self._probabilities.min() == self._probabilities.max():
            # The same order as `UniformSampler`, so that runs with the same seed differ only after the warm-up.
            return torch.randperm(self.size, generator=generator)
        return systematic_draw(self._probabilities, self.size, generator)

    @property
    def speeds(self) -> Tensor:
        """The smoothed speed of each row, including this epoch's measurements. NaN if it was never measured."""
        rows, speeds = self._measured()
        means = torch.full_like(self._smoothed, torch.nan).scatter_reduce(0, rows, speeds, "mean", include_self=False)
        old = self._smoothed.where(~self._smoothed.isnan(), means)
        return old.lerp(means, self.smoothing).where(~means.isnan(), old)

    @property
    def probabilities(self) -> Tensor:
        """The probability of each row in one draw (the paper's π), in float64."""
        return self._probabilities.clone()

    @property
    def support(self) -> float:
        """The fraction of rows that can be drawn, which is 1 if `floor` is above zero."""
        return support(self._probabilities)

    @property
    def effective_size(self) -> float:
        """The effective sample size 1/Σπ² as a fraction of the rows: 1 if uniform, 0.5 if only half are drawn."""
        return effective_size(self._probabilities)

    def state_dict(self) -> dict[str, Any]:
        """Return the state needed to resume, even in the middle of an epoch."""
        rows, speeds = self._measured()
        return {
            "probabilities": self._probabilities.clone(),
            "smoothed": self._smoothed.clone(),
            "measured_rows": rows,
            "measured_speeds": speeds,
            "epoch": self.epoch,
            "open_epoch": self._measured_epoch,
            "renewed_epoch": self._last_update,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if len(state["smoothed"]) != self.size:
            raise UnskewError(f"The saved sampler has {len(state['smoothed']):,} rows, and this one {self.size:,}.")
        self._probabilities = state["probabilities"].to("cpu", copy=True)
        self._smoothed = state["smoothed"].to("cpu", copy=True)
        self._measurements = []
        self.update(state["measured_rows"], state["measured_speeds"])
        self.epoch = int(state["epoch"])
        self._measured_epoch = int(state["open_epoch"])
        self._last_update = int(state["renewed_epoch"])

    def _uniform(self) -> Tensor:
        return torch.full((self.size,), 1 / self.size, dtype=torch.float64)

    def _measured(self) -> tuple[Tensor, Tensor]:
        """Return the current epoch's measured rows and their finite speeds, on the CPU."""
        if not self._measurements:
            return torch.empty(0, dtype=torch.int64), torch.empty(0, dtype=torch.float32)
        rows, speeds = (torch.cat([part.cpu() for part in parts]) for parts in zip(*self._measurements, strict=True))
        outside = rows[(rows < 0) | (rows >= self.size)]
        if len(outside):
            raise UnskewError(f"update was given row {int(outside[0])}, but the rows run from 0 to {self.size - 1}.")
        finite = speeds.isfinite()
        return rows[finite], speeds[finite]

    def _weighted(self) -> Tensor:
        """Return the normalised weights. Unmeasured rows keep the uniform probability, so that they get measured."""
        known = ~self._smoothed.isnan()
        speeds = self._smoothed[known].double()
        if not len(speeds):
            feedback.warn(
                "No learning speed has been measured, so rows are still drawn uniformly. "
                "Call sampler.update(rows, speeds) in each epoch."
            )
            return self._uniform()
        weights = sampling_weights(speeds, quantile=self.quantile, steepness=self.steepness)
        if not weights.any():
            feedback.warn(
                "Every row's sampling weight is zero, so rows are drawn uniformly. The speed at the quantile is not "
                "above zero: measure speeds as exp(cos/T), or raise the quantile, or lengthen the warm-up."
            )
            return self._uniform()
        return self._uniform().masked_scatter(known, weights / weights.mean() / self.size)

    def _warn_of_collapse(self) -> None:
        # A small support implies a small effective size. The text is constant, so that the warning appears only once.
        if self.effective_size < COLLAPSED_SHARE:
            feedback.warn(
                f"Learning-speed sampling has collapsed: in effect it draws fewer than {COLLAPSED_SHARE:.0%} of the "
                "rows. Raise the floor or the quantile, lower the steepness, or lengthen the warm-up."
            )


def independent_draw(weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return `count` row indices, drawn with replacement in proportion to `weights`.

    >>> independent_draw(torch.tensor([0.0, 1.0]), 3, torch.Generator())
    tensor([1, 1, 1])
    """
    return _rows_at(torch.rand(count, dtype=torch.float64, generator=generator), weights)


def systematic_draw(weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return `count` row indices in random order, each as often as `weights` implies, rounded up or down at random.

    The expected counts are those of `independent_draw`, with the smallest possible variance.

    >>> systematic_draw(torch.tensor([1.0, 3.0]), 8, torch.Generator()).bincount()
    tensor([2, 6])
    """
    # Without this shuffle, evenly spaced points could line up with a pattern in the rows, such as alternating classes.
    order = torch.randperm(len(weights), generator=generator)
    points = (torch.arange(count) + torch.rand(1, dtype=torch.float64, generator=generator)) / count
    return order[_rows_at(points, weights[order])][torch.randperm(count, generator=generator)]


def support(probabilities: Tensor) -> float:
    """Return the fraction of rows whose probability is above zero.

    >>> support(torch.tensor([0.9, 0.1, 0.0, 0.0]))
    0.5
    """
    return int(probabilities.count_nonzero()) / len(probabilities)


def effective_size(probabilities: Tensor) -> float:
    """Return the effective sample size 1/Σp² as a fraction of the rows, rounded so that uniform gives exactly 1.

    >>> effective_size(torch.tensor([0.5, 0.5, 0.0, 0.0]))
    0.5
    """
    return min(1.0, round(1 / float(probabilities.square().sum()) / len(probabilities), 9))


def _rows_at(points: Tensor, weights: Tensor) -> Tensor:
    """Return the row for each point in [0, 1), by the inverse of the cumulative distribution at 1 − point.

    Unlike `torch.multinomial`, this is not limited to 2²⁴ rows.
    """
    cumulative = weights.cumsum(0, dtype=torch.float64)
    # A fraction in (0, 1] selects neither a row of weight zero nor an index past the last row.
    fractions = (1 - points).clamp(min=torch.finfo(torch.float64).eps)
    return torch.searchsorted(cumulative, fractions * cumulative[-1])
