"""The default hyperparameter grids. Every method gets the same base grid and the same number of epochs."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from unskew.engine.config import TrainConfig
from unskew.engine.learner import Pair
from unskew.selection.settings import FitSettings, as_pair

MIN_BATCH_SIZE = 16
MIN_HEAD_EPOCHS = 6
FOREGROUND = "foreground"  # the hyperparameter that says which of the encoder's features a head reads
WHOLE_IMAGE, FOREGROUND_ONLY = 0, 1  # its values
# A solved head tries the largest of these whose product with the number of rows is at most `MAX_PENALTY`.
# That product is scikit-learn's 1 / C.
PENALTIES = tuple(float(f"{digit}e{power}") for power in range(2, -10, -1) for digit in (3, 1))
MAX_PENALTY, PENALTY_COUNT = 18_000, 7
WARMUP = 0.1  # the fraction of training over which a network's cosine schedule rises


@dataclass(frozen=True)
class Trial:
    """One point of a grid. `trial["tau"]` returns the value of one of the method's own hyperparameters."""

    learning_rate: float | None = None
    weight_decay: float | None = None
    values: Mapping[str, float] = field(default_factory=dict)

    def __getitem__(self, name: str) -> float:
        return self.values[name]

    def pair(self) -> Pair:
        return self.learning_rate, self.weight_decay or 0.0

    @property
    def feature_set(self) -> int:
        """Which of the encoder's sets of features a linear head uses."""
        return int(self.values.get(FOREGROUND, WHOLE_IMAGE))

    def settings(self) -> dict[str, Any]:
        return {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay, **self.values}


@dataclass(frozen=True)
class Grid:
    """The training settings and base grid that all methods share."""

    config: TrainConfig
    pairs: tuple[Pair, ...]  # of a learning rate and a weight decay
    min_batches: int = 16  # per epoch; a small data set gets a smaller batch size
    max_batches: int | None = None  # per epoch; heads on a large data set get a larger batch size
    last_epoch_only: bool = False  # whether, by default, no earlier epoch is validated
    halving: bool = False  # whether successive halving stops the worse trials of each sweep
    solver_pairs: tuple[Pair, ...] = ()  # those of a convex method's heads, unless the user has asked for SGD
    uses_solver: bool = False  # whether `pairs` are those, and heads are fitted by the solver
    full_sweep: bool = False
    common_hyperparameters: Mapping[str, Sequence[float]] = field(default_factory=dict)  # all methods try them
    user_values: Mapping[str, Sequence[float]] = field(default_factory=dict)  # these replace methods' own

    @property
    def is_for_heads(self) -> bool:
        return self.max_batches is not None

    def with_settings(self, settings: FitSettings, train_rows: int) -> Self:
        """Return this grid with the user's settings in place of its defaults."""
        pairs: tuple[Pair, ...] = tuple(dict.fromkeys(map(as_pair, settings.pairs))) or self.pairs
        if settings.learning_rate or settings.weight_decay:
            rates: list[float | None] = [*settings.learning_rate] or [rate for rate, _ in pairs]
            decays = settings.weight_decay or [decay for _, decay in pairs]
            pairs = tuple(dict.fromkeys(itertools.product(rates, decays)))
        solver_pairs: tuple[Pair, ...] = ()
        if self.is_for_heads and not settings.asks_for_sgd:
            solver_pairs = pairs if settings.weight_decay else _solver_pairs(train_rows)
        user_values = settings.model_dump(include={"margin_scale", "adjustment", "tau"}, exclude_defaults=True)
        return replace(
            self,
            config=self._config(settings, train_rows),
            pairs=pairs,
            solver_pairs=solver_pairs,
            user_values=user_values,
            halving=self.halving and not (settings.full_sweep or settings.gives_rates or user_values),
            full_sweep=settings.full_sweep,
        )

    def _config(self, settings: FitSettings, train_rows: int) -> TrainConfig:
        batch_size = min(self.config.batch_size, max(MIN_BATCH_SIZE, train_rows // self.min_batches))
        epochs = self.config.epochs
        if self.max_batches and train_rows // self.max_batches > batch_size:
            batch_size = train_rows // self.max_batches
            # Larger batches have less noise, so they need fewer steps.
            epochs = max(min(epochs, MIN_HEAD_EPOCHS), round(epochs * self.config.batch_size / batch_size))
        if settings.effort == "fast":
            epochs = max(min(epochs, MIN_HEAD_EPOCHS if self.is_for_heads else 1), epochs // 2)
        epochs = settings.epochs or epochs
        validates_once = self.last_epoch_only and "validate_every" not in settings.model_fields_set
        return replace(
            self.config,
            epochs=epochs,
            batch_size=settings.batch_size or batch_size,
            validate_every=epochs if validates_once else settings.validate_every,
            seed=settings.seed,
            schedule=settings.schedule or self.config.schedule,
            augment=settings.augment,
        )

    def for_convex_method(self) -> Self:
        """Switch to the solver, unless these are networks or the user has asked for SGD."""
        if not self.solver_pairs:
            return self
        return replace(self, pairs=self.solver_pairs, uses_solver=True, config=replace(self.config, epochs=1))

    def without_background(self) -> Self:
        """Keep only the foreground's features, if the encoder has them."""
        if FOREGROUND not in self.common_hyperparameters:
            return self
        return replace(self, common_hyperparameters={FOREGROUND: (FOREGROUND_ONLY,)})

    def trials(self, hyperparameters: Mapping[str, Sequence[float]]) -> list[Trial]:
        """Cross the base grid with a method's own hyperparameters."""
        defaults = {**self.common_hyperparameters, **hyperparameters}
        axes = [dict.fromkeys(self.user_values.get(name) or values) for name, values in defaults.items()]
        points = [dict(zip(defaults, values, strict=True)) for values in itertools.product(*axes)]
        return [Trial(*pair, values) for pair in self.pairs for values in points]


def _solver_pairs(rows: int) -> tuple[Pair, ...]:
    """Return weight decays for a mean loss over this many rows. The best one falls as the rows grow."""
    decays = [decay for decay in PENALTIES if decay * rows <= MAX_PENALTY][:PENALTY_COUNT]
    nearly_unregularised = float(f"{decays[-1] / 30:.0e}")
    return tuple((None, decay) for decay in (*decays, nearly_unregularised))


HEADS = Grid(
    TrainConfig(epochs=20, batch_size=256, schedule="cosine"),
    pairs=tuple((None, decay) for decay in (3e-5, 3e-4, 3e-3, 0.03, 0.3, 1.0, 3.0, 10.0, 30.0)),
    min_batches=1,
    max_batches=64,
)
# Cross-validation repeats every sweep many times. A head comes close to its optimum within these epochs.
CROSS_VALIDATED_HEADS = replace(HEADS, config=replace(HEADS.config, epochs=MIN_HEAD_EPOCHS), last_epoch_only=True)
NETWORK = TrainConfig(epochs=20, batch_size=32, warmup=WARMUP)
FINE_TUNING = Grid(replace(NETWORK, epochs=10), pairs=((1e-3, 1e-4), (1e-4, 0.1)), halving=True)
TRANSFORMER_TUNING = replace(FINE_TUNING, pairs=((1e-4, 1e-4), (1e-5, 1e-4)))
FROM_SCRATCH = Grid(replace(NETWORK, batch_size=128), pairs=((0.01, 1e-3), (0.01, 0.01)), halving=True)
# A user's module may be pretrained or freshly initialised, so validation chooses between both kinds of rate.
USER_MODULE = Grid(NETWORK, pairs=((0.01, 1e-3), (1e-3, 1e-4)), halving=True)
# Under AdamW, weight decay is decoupled from the loss, and a network from random weights needs half the epochs.
ADAMW = replace(NETWORK, optimizer="adamw", schedule="cosine")
ADAMW_FINE_TUNING = Grid(replace(ADAMW, epochs=10), pairs=((1e-4, 0.05), (2e-5, 0.05)), halving=True)
ADAMW_TRANSFORMER_TUNING = replace(ADAMW_FINE_TUNING, config=replace(ADAMW_FINE_TUNING.config, layer_decay=0.75))
ADAMW_FROM_SCRATCH = Grid(replace(ADAMW, epochs=10, batch_size=128), pairs=((1e-3, 0.05), (1e-3, 2.0)), halving=True)
ADAMW_SMALL_CNN = replace(ADAMW_FROM_SCRATCH, pairs=((0.01, 0.05), (0.01, 0.2)))  # shallow, and batch-normalised
ADAMW_USER_MODULE = Grid(ADAMW, pairs=((1e-3, 0.05), (1e-4, 0.05)), halving=True)
