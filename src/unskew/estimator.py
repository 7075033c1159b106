"""`RobustClassifier`, the scikit-learn interface. It works in memory, on the user's own arrays and models."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from unskew.comparison.outcome import RISK, MethodComparison
from unskew.comparison.scoring import over_findings, score_labels
from unskew.comparison.selecting import select
from unskew.comparison.setup import Setup
from unskew.data.alignment import column_names, in_column_order, in_row_order
from unskew.data.arrays import attribute_frame, label_values
from unskew.data.attributes import check_groups, with_automatic_groups, with_provisional_bands
from unskew.data.checks import leaked_copies, leaked_units
from unskew.data.dataset import ONLY_LABEL, Data
from unskew.data.folds import with_folds
from unskew.data.grouping import Grouping
from unskew.data.labels import evident_positive
from unskew.data.multi_label import with_usable_findings
from unskew.data.settings import USER_MIN_GROUP
from unskew.data.splitting import split_rows
from unskew.datasets.opening import min_group_of
from unskew.engine.config import Augmentation, OptimizerName, Schedule
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import source_of
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import as_tensor, evaluate, load_inputs, to_device
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError, listing, quoted
from unskew.experiments.inferring import with_inferred_attributes
from unskew.experiments.preparing import initial_model
from unskew.experiments.supervised import SupervisedRun
from unskew.feedback import collect_warnings
from unskew.images.cache import with_range
from unskew.images.items import Chain, as_rows, input_kind, input_shape, refuse_single_image
from unskew.io.memory import tidied
from unskew.io.tables import path_or_frame
from unskew.metrics.rules import Rule
from unskew.models.encoder import Classifier
from unskew.models.user_module import ModuleEncoder
from unskew.reports.saving import results_of
from unskew.results import FitResults
from unskew.runs.reading import is_object, open_run
from unskew.selection.candidates import margins_of
from unskew.selection.settings import FitSettings
from unskew.settings import CompareSettings

Numbers = float | Sequence[float] | None
_PARAMETER_OF_FLAG = {"attribute": "attributes", "unit": "units", "seed": "random_state", "weights": "model"}


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that is trained and selected to be accurate on every group, not only on average.

    A group is one class with one value of each attribute, such as sick patients from one hospital. `fit` tunes
    each method on held-out rows, and keeps a safe remedy unless those rows show another method to be better.

    Args:
        method: A method's name, a list of names to compare, "auto" for `erm` and the main remedies, or "all".
        model: For images, a name that `--model` takes (the default is DINOv2). For any input, an `nn.Module` that
            returns features, logits or probabilities; it is copied and never changed. Feature vectors need none.
        fine_tune: Whether to train the model's own weights. If not, only a linear head is trained. A named model
            without pretrained weights is always trained.
        tune_last: Fine-tune only this many of the model's last blocks.
        freeze_batch_norm: When fine-tuning, whether to keep batch normalisation's statistics and weights as they are.
        optimizer: "sgd" or "adamw". The default is AdamW for a named model at the default rates.
        schedule: "constant" or "cosine". The default is constant for a network that trains with SGD.
        augment: "none", "flip", "crop-flip" or "xray", for a network that trains on image files or uint8 images.
        image_size: The side in pixels to which images are resized. The default depends on the model.
        epochs: The number of passes over the training set.
        batch_size: The number of rows per step.
        learning_rate: One or more values to try instead of the default grid's.
        weight_decay: One or more values to try instead of the default grid's.
        full_sweep: Whether to train all of a network's trials to the end, instead of stopping the worse ones early.
        select: "auto" keeps the method "balanced-adjustment" unless another is clearly better on held-out rows. Or
            name a validation metric to maximise: "worst-group", "worst-class", "group-mean" or "accuracy".
        sensitivity: With two classes, the recall on the positive class that the threshold must reach on validation.
        positive: The positive class of two. The default is `classes_[1]`. With `sensitivity` and labels that are text,
            it must be given unless the names confirm that default, as "healthy" and "sick" do.
        min_group: Groups with fewer rows do not count in a metric that `select` names.
        validation: "auto" cross-validates linear heads on all rows, unless `fit` is given a validation set that can
            judge every group. "as-given" always selects on one validation set.
        validation_fraction: The fraction of `X` to hold out where one validation set is needed, and none is given.
        folds: Also test the whole selection, by nested cross-validation with this many folds.
        device: "cpu", "cuda", "cuda:1" or "mps". The default is a GPU if there is one.
        random_state: Seeds the validation split, the initial weights and the sampling.

    Attributes:
        classes_: The sorted labels, or the findings, in the order of the columns of `predict_proba`.
        module_: The selected model, an `nn.Module` on the CPU that returns one logit per class.
        model_: A copy of your own module with the new weights, whose `state_dict` loads into its class.
        results_: Each method's selected settings and validation metrics, and the recommended method. With `folds`,
            each method's `test` holds its out-of-fold metrics.
        folds_: With `folds`, each row's fold, counted from 0.
        out_of_fold_proba_: With `folds`, each row's probabilities from the model that was recommended without its fold.

    Example:
        >>> import numpy as np
        >>> from unskew import RobustClassifier
        >>> rng = np.random.default_rng(0)
        >>> y = rng.integers(2, size=1000)
        >>> hospital = np.where(rng.random(1000) < 0.9, y, 1 - y)
        >>> X = np.c_[y + 0.3 * rng.normal(size=1000), hospital]
        >>> clf = RobustClassifier(method="group-dro").fit(X, y, attributes=hospital)
        >>> clf.predict([[1, 0], [0, 1]]).tolist()
        [1, 0]
    """

    # With metadata routing enabled, a Pipeline or a search passes these on without a call of set_fit_request.
    __metadata_request__fit = {"attributes": True, "units": True}  # noqa: RUF012

    def __init__(
        self,
        method: str | Sequence[str] = "auto",
        *,
        model: str | os.PathLike[str] | nn.Module | None = None,
        fine_tune: bool = False,
        tune_last: int | None = None,
        freeze_batch_norm: bool = False,
        optimizer: OptimizerName | None = None,
        schedule: Schedule | None = None,
        augment: Augmentation = "none",
        image_size: int | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: Numbers = None,
        weight_decay: Numbers = None,
        full_sweep: bool = False,
        select: Rule = "auto",
        sensitivity: float | None = None,
        positive: str | int | None = None,
        min_group: int = USER_MIN_GROUP,
        validation: Literal["auto", "as-given"] = "auto",
        validation_fraction: float = 0.2,
        folds: int | None = None,
        device: str | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method, self.model, self.fine_tune, self.image_size = method, model, fine_tune, image_size
        self.tune_last, self.freeze_batch_norm = tune_last, freeze_batch_norm
        self.optimizer, self.schedule, self.augment = optimizer, schedule, augment
        self.epochs, self.batch_size = epochs, batch_size
        self.learning_rate, self.weight_decay, self.full_sweep = learning_rate, weight_decay, full_sweep
        self.select, self.sensitivity, self.min_group = select, sensitivity, min_group
        self.positive, self.validation_fraction, self.folds = positive, validation_fraction, folds
        self.validation, self.device, self.random_state = validation, device, random_state

    @out_of_memory_as_error("Lower batch_size or image_size.")
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        attributes: ArrayLike | pd.DataFrame | Mapping[str, ArrayLike] | None = None,
        units: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """Train the methods, and keep the recommended model.

        Args:
            X: An N×D array or DataFrame, N×H×W×C uint8 images, an N×C×H×W float tensor, a list of image paths, a
                map-style torch `Dataset` that yields inputs (alone, or in tuples or dicts), or a Hugging Face column.
            y: One label per row, or a column per finding with 1, 0, and NaN or -1 where it is unknown.
            attributes: Possible shortcuts, such as the hospital: one value per row, or one column per attribute.
            units: The patient or other source of each row. A unit's rows stay in one split.
            validation: `(X, y)`, `(X, y, attributes)` or `(X, y, attributes, units)`. Without it, one is held out.

        Returns:
            The estimator itself.
        """
        with _parameter_names(), collect_warnings() as collected, torch.random.fork_rng(devices=[]):
            data = self._data(X, y, attributes, units, validation)
            settings = self._settings(data)
            data = _with_validation(data, self.validation_fraction, settings)
            grouping = Grouping(data, self.min_group)
            model = initial_model(settings, grouping, self.model if is_object(self.model) else None)
            source, hardware = source_of(data, model.encoder.architecture), Hardware.alone(settings)
            data = with_inferred_attributes(data, model.encoder, source, Trainer(hardware.in_float32()).call)
            setup = Setup(settings, replace(grouping, dataset=data), model)
            setup.grouping.warn_of_thin_groups(settings.select)
            experiment = SupervisedRun(settings, setup, setup.eligible(settings.methods), source)
            trainer = Trainer(hardware.in_float32() if setup.frozen else hardware)
            comparison = select(experiment.eligible.methods, setup, source, trainer)
            scored = score_labels(comparison, setup, trainer)
            run = experiment.described(experiment.start(trainer.hardware.precision), comparison, scored, trainer)

        self.module_ = cast(Classifier, run.models[comparison.choice.recommended])
        if data.test_folds is not None:
            self.folds_, self.out_of_fold_proba_ = data.test_folds, _out_of_fold_risks(comparison)
        results = FitResults(
            **vars(comparison.choice),
            selected_on=next(iter(comparison.labels.values())).data.selected_on,
            methods={**over_findings(scored)} if data.is_multi_label else {**scored[ONLY_LABEL].results},
            cross_validation=dict(run.record.results)["cross_validation"],
            skipped=experiment.eligible.skipped,
            warnings=collected,
            inferred=list(data.inferred),
        )
        self.results_: FitResults = results_of(run, results)
        return self

    @property
    def model_(self) -> nn.Module:
        check_is_fitted(self, "module_")
        return self.results_.model_

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return N×classes risks, calibrated on held-out rows, for inputs of the kind that `fit` was given."""
        logits = self._logits(X)
        return self.module_.probabilities(logits).numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's label or, if `y` had a column per finding, 1 or 0 for each.

        A remedy weights the classes equally, so a rare class may be predicted where its `predict_proba` is below 0.5.
        """
        logits = self._logits(X).numpy()
        return (logits > 0).astype(int) if self.module_.multi_label else self.classes_[logits.argmax(axis=1)]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy over all rows."""
        return super().score(*in_row_order({"X": X, "y": y, "sample_weight": sample_weight}))

    def _logits(self, X: Any) -> Tensor:
        check_is_fitted(self, "module_")
        with _parameter_names():
            inputs, head = self._checked(X, reset=False), self.module_.head
            if self.module_.encoder.architecture.takes_vectors:  # float64 makes a row's result independent of its batch
                weight, bias = head.weight.detach().double(), head.bias.detach().double()
                return torch.cat([rows.double() @ weight.T + bias for rows in inputs.split(4096)])
            with torch.random.fork_rng(devices=[]):
                data = Data(inputs)
            data = replace(data, images=with_range(data.images, open_run(self).value_range))
            source = source_of(data, self.module_.encoder.architecture)
            hardware = Hardware.alone(HardwareSettings.parse({"device": self.device, "precision": "32"}))
            if isinstance(encoder := self.module_.encoder, ModuleEncoder):
                encoder.eval().try_on(load_inputs(source, torch.arange(1), hardware).cpu())
            logits = evaluate(to_device(self.module_, hardware), source, torch.arange(len(source)), hardware)
            self.module_.cpu()
        return logits.double()

    def _data(self, X: Any, y: Any, attributes: Any, units: Any, validation: tuple[Any, ...] | None) -> Data:
        """Return the rows of `fit`, followed by any that it was given for validation. This also sets `classes_`."""
        X, y, attributes, units = _in_order_of_x(X, y, attributes, units)
        inputs, labels = self._checked(X, reset=True), _targets(y)
        if labels.ndim == 2:
            self.classes_ = np.asarray(getattr(y, "columns", range(labels.shape[1])))
        elif len(classes := np.unique(labels)) > 1:
            self.classes_ = classes
        else:
            raise UnskewError(f"y has one class, {classes[0]}, and a classifier needs two or more.")
        data = Data(inputs, y if labels.ndim == 2 else labels, attributes, units, "train")
        if validation is not None:
            data = self._with_given_validation(data, inputs, labels, validation)
        data = data.with_common_range((data.rows["split"] == "train").to_numpy())
        positive = None if data.is_multi_label else self._positive(data.classes)
        return tidied(replace(data, name="X", positive=positive, is_in_memory=True))

    def _with_given_validation(self, train: Data, inputs: Any, labels: NDArray[Any], parts: tuple[Any, ...]) -> Data:
        if not isinstance(parts, tuple | list) or not 2 <= len(parts) <= 4:
            raise UnskewError("validation must be (X, y), (X, y, attributes) or (X, y, attributes, units).")
        if self.folds:
            raise UnskewError("With folds, the rows of X validate in turn. Give folds or validation, not both.")
        X, y, attributes, units = _in_order_of_x(*(*parts, None, None)[:4])
        X, y = self._checked(X, reset=False), _targets(y)
        if y.shape[1:] != labels.shape[1:]:
            raise UnskewError(f"y has the shape {labels.shape}, and the labels of validation {y.shape}.")
        if y.ndim == 1 and (is_new := pd.Index(self.classes_).get_indexer(y) < 0).any():
            raise UnskewError(f"validation has labels that y lacks: {quoted(np.unique(y[is_new]))}.")
        try:
            added = Data(X, y, attributes, units, "validation")
        except UnskewError as error:
            raise UnskewError(str(error).replace(". They must", " in validation. They must")) from None
        rows = pd.concat([train.rows, added.rows], ignore_index=True)
        columns = pd.concat([train.attributes, _named_like(added.attributes, train.attributes)], ignore_index=True)
        targets = np.concatenate([labels, y.astype(labels.dtype) if labels.dtype.kind in "biuf" else y])
        return Data(
            torch.cat([inputs, X]) if self._takes_vectors else Chain(inputs, X),
            pd.DataFrame(targets, columns=train.classes) if train.is_multi_label else targets,
            columns,
            rows["unit"],
            rows["split"],
        )

    def _positive(self, names: list[str]) -> str | None:
        classes = self.classes_
        if self.positive is not None:
            if len(names) > 2 or self.positive not in classes.tolist():
                raise UnskewError(f"positive must be one of two classes, and y has {listing(names)}.")
            return names[classes.tolist().index(self.positive)]
        if len(names) > 2:
            return None
        if self.sensitivity is not None and isinstance(classes[1], str) and evident_positive(names) != names[1]:
            raise UnskewError(
                f"sensitivity is the positive class's recall. Give positive={names[0]!r} or positive={names[1]!r}."
            )
        return names[1]

    def _settings(self, data: Data) -> CompareSettings:
        given = {name: value for name, value in self.get_params(deep=False).items() if name in FitSettings.model_fields}
        seed = self.random_state
        given["seed"] = seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        given |= {"methods": [] if self.method in ("auto", ["auto"]) else self.method, "min_group": self.min_group}
        given |= {"model": None if is_object(self.model) else self.model, "image_size": self.image_size}
        return CompareSettings.parse(given | {"data": data, "device": self.device, "no_images": True})

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """Return feature vectors as a checked tensor, and other inputs as they are."""
        if isinstance(X, dict) and not hasattr(X, "shape") and all(np.ndim(values) == 1 for values in X.values()):
            X = path_or_frame(X)
        vectors = input_kind(X) == "vectors"
        if reset:
            self._takes_vectors = vectors
            self._input_shape = () if vectors else input_shape(X)
            self._columns = column_names(X)
        if not self._takes_vectors:
            if vectors:
                raise UnskewError(
                    "X must hold images, or other inputs of the kind that the model was fitted on. "
                    "Put a single image in a list: [image]."
                )
            if not reset:
                refuse_single_image(X, self._input_shape)
            return X
        if isinstance(self.model, nn.Module) and isinstance(X, Tensor) and not X.is_floating_point():
            return X.cpu()  # token ids, for example
        if not hasattr(self, "feature_names_in_"):  # scikit-learn checks the names of columns only if they are text
            X = in_column_order(X, self._columns)
        try:
            array = validate_data(self, as_rows(X), reset=reset, dtype=np.float32, order="C")
        except ValueError as error:
            raise UnskewError(str(error).partition(f"\n{type(self).__name__} does not accept")[0]) from error
        return as_tensor(array)


def worst_group_accuracy(y_true: ArrayLike, y_pred: ArrayLike, *, attributes: Any = None) -> float:
    """Return the lowest accuracy of any group. Pass it to scikit-learn's `make_scorer` to tune on this metric.

    Args:
        y_true: The labels.
        y_pred: The predicted labels.
        attributes: One value per row, or one column per attribute. Without them, the groups are the classes.

    Returns:
        The accuracy, from 0 to 1.

    Example:
        >>> from unskew import worst_group_accuracy
        >>> worst_group_accuracy([0, 0, 0, 1], [0, 0, 1, 1], attributes=["A", "B", "B", "A"])
        0.5
    """
    y_true, y_pred, attributes = in_row_order({"y_true": y_true, "y_pred": y_pred, "attributes": attributes})
    labels, predictions = _labels(y_true), _labels(y_pred)
    columns = attribute_frame(attributes, len(labels))
    check_consistent_length(labels, predictions, columns)
    return float(pd.Series(labels == predictions).groupby([labels, *columns.to_numpy().T]).mean().min())


def _in_order_of_x(X: Any, y: Any, attributes: Any, units: Any) -> tuple[Any, ...]:
    return tuple(in_row_order({"X": X, "y": y, "attributes": attributes, "units": units}))


def _targets(y: Any) -> NDArray[Any]:
    """Return one label per row, or a rows × findings matrix if `y` has several columns."""
    values = label_values(y)
    return values if values.ndim == 2 and values.shape[1] > 1 else _labels(y)


def _named_like(attributes: pd.DataFrame, train: pd.DataFrame) -> pd.DataFrame:
    """Return a validation set's attributes under the names of the training rows'. Either may have none."""
    if set(train.columns) == set(attributes.columns) or train.columns.empty or attributes.columns.empty:
        return attributes
    if train.shape[1] != attributes.shape[1]:
        raise UnskewError(f"X has the attributes {quoted(train.columns)}, and validation {quoted(attributes.columns)}.")
    return attributes.set_axis(train.columns, axis=1)


def _with_validation(data: Data, fraction: float, settings: CompareSettings) -> Data:
    """Hold out a validation set or make folds, unless there is one. There is no test split.

    A validation row that shares its unit or its input with a training row keeps its index, but is in no split.
    """
    if not 0 < fraction < 1:
        raise UnskewError(f"validation_fraction must be between 0 and 1, not {fraction}.")
    banded = with_provisional_bands(data := data.with_copies())
    check_groups(banded.rows["label"], banded.attributes)
    splits = data.rows["split"].mask(leaked_copies(data) | leaked_units(data, no_unit="units=None"), "leaked")
    has_validation = bool((splits == "validation").any())
    if not settings.folds and not has_validation:
        train = np.flatnonzero(splits == "train")
        splits.iloc[train[split_rows(banded, train, [1 - fraction, fraction], settings.seed) == 1]] = "validation"
    data = replace(data, rows=data.rows.assign(split=splits), has_own_validation=has_validation)
    data = with_automatic_groups(data, min_group_of(settings))
    data = with_folds(data, settings.folds, settings.seed) if settings.folds else data
    return with_usable_findings(data, named=True) if data.is_multi_label else data


def _out_of_fold_risks(comparison: MethodComparison) -> NDArray[np.float64]:
    columns = []
    for finding, label in comparison.labels.items():
        assert label.out_of_fold is not None
        logits = label.out_of_fold.recommended[RISK]
        columns.append(margins_of(logits, label.data.positive).sigmoid() if finding else logits.softmax(dim=1))
    return torch.column_stack(columns).numpy()


def _labels(y: Any) -> NDArray[Any]:
    if y is None:
        raise UnskewError("RobustClassifier requires y to be passed, but the target y is None.")
    try:
        labels = column_or_1d(y.cpu() if isinstance(y, Tensor) else y, warn=True)
        if pd.isna(labels).any():
            raise ValueError(f"Input y contains NaN, first in row {pd.isna(labels).argmax()}. Leave such rows out.")
        check_classification_targets(labels)
    except ValueError as error:
        raise UnskewError(str(error)) from error
    return labels


@contextmanager
def _parameter_names() -> Iterator[None]:
    """Name the estimator's parameters in error messages, where the core names the commands' flags."""
    try:
        yield
    except UnskewError as error:
        text = re.sub(r"--([a-z-]+)", lambda m: _PARAMETER_OF_FLAG.get(m[1], m[1].replace("-", "_")), str(error))
        error.args = (text,)
        raise
