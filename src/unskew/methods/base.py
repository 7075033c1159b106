"""The base class of every method."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.utils.data import Sampler

from unskew.engine.sources import Batch
from unskew.engine.trainer import Trainer
from unskew.objectives.cross_entropy import CrossEntropy
from unskew.sampling.base import UniformSampler
from unskew.selection.candidates import Best
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.grids import Trial
from unskew.selection.halving import with_halving
from unskew.selection.sweep import SweepJob, sweep_jobs

Hyperparameters = Mapping[str, Sequence[float]]


class Attributes(Enum):
    """The rows on which a method needs attribute labels."""

    TRAIN = "train"
    VALIDATION = "validation"
    OPTIONAL = "optional"  # it uses attributes where there are any, and otherwise treats the classes as the groups
    NONE = "none"  # it is given no attributes, not even for model selection


@dataclass(frozen=True)
class Conditions:
    """What is known about a comparison before training, from which a method decides whether it can run."""

    classes: int
    frozen: bool
    has_sensitivity: bool
    has_original: bool  # whether the user gave a trained classifier
    has_folds: bool = False
    multi_label: bool = False
    has_seen_labels: bool = False  # whether the frozen encoder was trained on the training rows' labels


class Method:
    """A way to train a classifier. A subclass overrides only what it changes, and `register_method` adds it.

    The first paragraph of the subclass's docstring describes it in the report. The same method trains linear heads
    on frozen features and whole networks.

    Attributes:
        name: The name that selects it. The default is the class name in lower case with hyphens, such as `my-method`.
        needs: The rows on which it needs attribute labels.
        grid: Values to try for its own hyperparameters. They are crossed with the grid that all methods share.
        network_grid: A smaller grid for whole networks, whose trials are expensive. The default is `grid`.

    Example:
        >>> import torch, unskew
        >>> class Focal(unskew.Method):
        ...     '''Down-weight the rows that the model already classifies well.'''
        ...     grid = {"focus": (1, 2)}
        ...     def loss(self, logits, batch, trial):
        ...         losses = torch.nn.functional.cross_entropy(logits, batch.targets, reduction="none")
        ...         return ((1 - (-losses).exp()) ** trial["focus"] * losses).mean()
        >>> Focal.name
        'focal'
    """

    name: str
    needs: Attributes = Attributes.OPTIONAL
    grid: ClassVar[Hyperparameters] = {}
    network_grid: ClassVar[Hyperparameters | None] = None
    uses_groups: ClassVar[bool] = False  # set by a method whose attributes are optional, to allow xrm+ and early+
    uses_prior: ClassVar[bool] = False  # whether it needs p(label | inferred value), and not only which rows are rare
    is_convex: ClassVar[bool] = False  # whether its linear heads can be fitted by the solver
    models_per_trial: ClassVar[int] = 1  # `objective` gets all trials' first models first, and only those are validated
    stops_trials: ClassVar[bool] = True  # whether successive halving may stop its worse trials early
    transforms_on_device: ClassVar[bool] = False  # whether `transform` gets its batch on the GPU, and not on the CPU
    group_source: str | None = None  # "xrm" or "early", if this instance trains on inferred groups

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower()

    def sampler(self, data: TrainingData, seed: int) -> Sampler[int]:
        """Return a torch sampler of indices into the training rows. The default shuffles them."""
        return UniformSampler(len(data), seed)

    def transform(self, batch: Batch, data: TrainingData, generator: torch.Generator) -> Batch:
        """Change a training batch, for example by augmentation or mixup. Draw random numbers from `generator`."""
        return batch

    def loss(self, logits: Tensor, batch: Batch, trial: Trial) -> Tensor:
        """Return one trial's loss for rows × classes logits. The default is the mean cross-entropy."""
        return nn.functional.cross_entropy(logits, batch.targets)

    def objective(self, data: TrainingData, trials: Sequence[Trial]) -> nn.Module:
        """Return a module that maps (trials × rows × classes logits, targets, groups) to one loss per trial.

        Override this instead of `loss` if the loss has state or depends on the data set, or to make it faster.
        The solver gives its targets as rows × classes weights, which `row_losses` accepts.
        """
        return CrossEntropy()

    def obstacle(self, conditions: Conditions) -> str | None:
        """Return the reason why the method cannot run, apart from missing attributes, or None if it can."""
        return None

    def prepare(self, data: TrainingData) -> TrainingData:
        """Return the data with this method's own way of training and tuning."""
        return replace(data, grid=data.grid.for_convex_method()) if self.is_convex else data

    def jobs(self, data: TrainingData) -> list[SweepJob]:
        """Return the training jobs that depend on no earlier result. All methods' jobs are submitted together."""
        tries_all = data.frozen and (data.grid.full_sweep or not data.grid.uses_solver)
        trials = data.grid.trials(self.grid if tries_all else self.network_grid or self.grid)
        return sweep_jobs(self.name, self, data, trials, self.sampler(data, data.config.seed))

    def later_jobs(self, data: TrainingData) -> list[SweepJob]:
        """Return jobs as expensive as those of a second stage, so that a dry run can time them."""
        return []

    def fit(self, trainer: Trainer, data: TrainingData) -> FittedMethod:
        """Train every trial, and return the best model under each criterion. A two-stage method extends this."""
        jobs = self.jobs(data)
        trainer.run(with_halving(jobs, trainer), f"Training {self.name}")
        fitted = FittedMethod.from_jobs(jobs, trainer)
        sweep = fitted.sweep if jobs[0].title == self.name else None  # another method's sweep is reported there
        return replace(fitted, best=self.adjust(fitted.best, data), sweep=sweep)

    def adjust(self, best: Best, data: TrainingData) -> Best:
        """Change the selected candidates using their validation logits, for example to tune a threshold."""
        return best

    def overrides(self, hook: str) -> bool:
        return getattr(type(self), hook) is not getattr(Method, hook)
