"""`unskew compare`."""

from typing import Literal, Unpack, overload

from unskew.commands.options import DataArgument, Features, ModelArgument, Names, PathLike, SupervisedOptions
from unskew.experiments.preparing import run_supervised
from unskew.results import Comparison, Estimate
from unskew.settings import CompareSettings


@overload
def compare(data: DataArgument, *, dry_run: Literal[True], **options: object) -> Estimate: ...
@overload
def compare(
    data: DataArgument,
    *,
    methods: Names | None = None,
    attributes: Names | None = None,
    unit: str | None = None,
    features: Features | None = None,
    model: ModelArgument | None = None,
    out: PathLike | None = None,
    **options: Unpack[SupervisedOptions],
) -> Comparison: ...
def compare(  # type: ignore[misc]
    data: DataArgument,
    *,
    methods: Names | None = None,
    attributes: Names | None = None,
    unit: str | None = None,
    features: Features | None = None,
    model: ModelArgument | None = None,
    out: PathLike | None = None,
    **options: Unpack[SupervisedOptions],
) -> object:
    """Train the usual methods, and recommend a safe remedy unless held-out rows show another to be better.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of classes, a benchmark or a `Data`.
        methods: The methods to compare. The default is `erm` and the main remedies, and "all" runs the rest too.
        attributes: The columns that may be shortcuts, such as the hospital.
        unit: The column that names the patient or other source of each row.
        features: An N×D array or `.npy` file to use instead of images, with one row per table row.
        model: An encoder's name, a model's folder, an earlier run, your own `nn.Module`, or a fitted estimator.
        out: The run folder to create. The default is a new one under `runs/`, and none for a `Data`.
        **options: The command's other flags, with `_` for `-`. With `dry_run=True`, the result is an estimate.

    Returns:
        Each method's settings and metrics, and the recommendation. It can be passed wherever a run folder is expected.
        For multi-label data it is a `MultiLabelComparison`, with the metrics of each finding in `test.labels`.

    Example:
        >>> run = unskew.compare("scans.csv", methods=["erm", "group-dro"], attributes="hospital", unit="patient")
        >>> list(run.methods)
        ['erm', 'group-dro']
    """
    main = {
        "methods": methods,
        "attributes": attributes,
        "unit": unit,
        "features": features,
        "model": model,
        "out": out,
    }
    return run_supervised("compare", CompareSettings, {"data": data, **main, **options})
