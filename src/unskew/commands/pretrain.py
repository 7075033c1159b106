"""`unskew pretrain`."""

from typing import Literal, Unpack, overload

from unskew.commands.options import DataArgument, PathLike, PretrainOptions
from unskew.commands.settings import PretrainSettings
from unskew.commands.support.pretraining import prepare
from unskew.commands.support.runner import run_command
from unskew.results import Estimate, Pretraining


@overload
def pretrain(data: DataArgument, *, dry_run: Literal[True], **options: object) -> Estimate: ...
@overload
def pretrain(
    data: DataArgument,
    *,
    unit: str | None = None,
    model: PathLike | None = None,
    out: PathLike | None = None,
    **options: Unpack[PretrainOptions],
) -> Pretraining: ...
def pretrain(  # type: ignore[misc]
    data: DataArgument,
    *,
    unit: str | None = None,
    model: PathLike | None = None,
    out: PathLike | None = None,
    **options: Unpack[PretrainOptions],
) -> object:
    """Train an encoder without labels, sampling slowly learned images more often.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of images, or a benchmark's name.
        unit: The column that names the patient or other source of each row.
        model: The encoder's architecture. The default is `resnet18`.
        out: The run folder to create. The default is a new one under `runs/`.
        **options: The command's other flags, with `_` for `-`. With `dry_run=True`, the result is an estimate.

    Returns:
        The last epoch's metrics. It can be passed as `model` to `train` and `compare`.

    Example:
        >>> unskew.pretrain("scans.csv", unit="patient", model="small-cnn", epochs=2).epochs
        2
    """
    main = {"unit": unit, "model": model, "out": out}
    return run_command("pretrain", prepare, PretrainSettings.parse({"data": data, **main, **options}))
