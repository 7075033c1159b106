"""`unskew train`."""

from typing import Literal, Unpack, overload

from unskew.commands.options import DataArgument, Features, ModelArgument, Names, PathLike, SupervisedOptions
from unskew.experiments.preparing import run_supervised
from unskew.results import Estimate, Training
from unskew.settings import TrainSettings


@overload
def train(data: DataArgument, *, dry_run: Literal[True], **options: object) -> Estimate: ...
@overload
def train(
    data: DataArgument,
    *,
    method: str | None = None,
    attributes: Names | None = None,
    unit: str | None = None,
    features: Features | None = None,
    model: ModelArgument | None = None,
    out: PathLike | None = None,
    **options: Unpack[SupervisedOptions],
) -> Training: ...
def train(  # type: ignore[misc]
    data: DataArgument,
    *,
    method: str | None = None,
    attributes: Names | None = None,
    unit: str | None = None,
    features: Features | None = None,
    model: ModelArgument | None = None,
    out: PathLike | None = None,
    **options: Unpack[SupervisedOptions],
) -> object:
    """Train one method, and select its hyperparameters and epoch on the validation set.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of classes, a benchmark or a `Data`.
        method: The method to train. The default is `erm`.
        attributes: The columns that may be shortcuts, such as the hospital.
        unit: The column that names the patient or other source of each row.
        features: An N×D array or `.npy` file to use instead of images, with one row per table row.
        model: An encoder's name, a model's folder, an earlier run, your own `nn.Module`, or a fitted estimator.
        out: The run folder to create. The default is a new one under `runs/`, and none for a `Data`.
        **options: The command's other flags, with `_` for `-`. With `dry_run=True`, the result is an estimate.

    Returns:
        The selected settings, and validation and test metrics. It can be passed wherever a run folder is expected.
        For multi-label data it is a `MultiLabelTraining`, with the metrics of each finding in `test.labels`.

    Example:
        >>> run = unskew.train("scans.csv", method="upsample", attributes="hospital", unit="patient")
        >>> [group.name for group in run.test.groups][:2]
        ['healthy (hospital North)', 'healthy (hospital South)']
    """
    main = {"method": method, "attributes": attributes, "unit": unit, "features": features, "model": model, "out": out}
    return run_supervised("train", TrainSettings, {"data": data, **main, **options})
