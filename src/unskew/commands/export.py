"""`unskew export`."""

from typing import Unpack

import torch

from unskew.commands.options import OutputOptions, PathLike, RunArgument
from unskew.engine.memory import out_of_memory_as_error
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings, track, warn
from unskew.files import atomic, check_new_file
from unskew.images.cache import stream
from unskew.models.encoder import Classifier
from unskew.models.onnx import require_onnx, write_onnx
from unskew.models.storage import describe_model
from unskew.results import Exported
from unskew.runs import layout
from unskew.runs.models import model_of
from unskew.runs.reading import Run, is_users_own, open_run
from unskew.runs.run_data import open_run_data
from unskew.runs.tables import prediction_columns
from unskew.settings import ExportSettings

BATCH_SIZE = 16


@out_of_memory_as_error("Export on a machine with more memory.")
def export(run: RunArgument, *, out: PathLike | None = None, **options: Unpack[OutputOptions]) -> Exported:
    """Write a run's model as an ONNX file, after checking that onnxruntime and torch give the same outputs.

    Args:
        run: A run of `train`, `compare` or `pretrain` (its folder or its result), or a fitted estimator.
        out: The `.onnx` file to write.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The file, the shape of its input, its classes, and the largest difference that the check found.

    Example:
        >>> unskew.export("runs/scans", out="model.onnx").classes
        ['healthy', 'sick']
    """
    settings = ExportSettings.parse({"out": out, **options})
    file = settings.out.expanduser()
    check_new_file(file, ".onnx", overwrite=settings.overwrite)
    require_onnx()
    if is_users_own(run):
        raise UnskewError(
            "export takes a run or a fitted RobustClassifier. Export your own module with torch.onnx.export."
        )
    opened = open_run(run)
    model = model_of(opened)
    with atomic(file) as scratch:
        difference = write_onnx(model, scratch)
    features = describe_model(model).architecture.features
    changed, total = None, None
    with collect_warnings() as warnings:
        has_rows = opened.folder is not None and not opened.record.data.is_in_memory
        precision = opened.record.settings["precision"]
        if isinstance(model, Classifier) and has_rows and not features and precision in ("bf16", "int8"):
            try:
                changed, total = _count_changed_predictions(opened, model)
            except (UnskewError, OSError) as error:
                warn(
                    f"The run used {precision} and the exported model uses float32, so a few predictions may differ. "
                    "They were not counted, because the test images could not be read: "
                    f"{str(error).partition(':')[0]}."
                )
    return Exported(
        file=file,
        image_size=model.image_size,
        features=features,
        classes=model.classes if isinstance(model, Classifier) else None,
        multi_label=describe_model(model).multi_label,
        largest_difference=difference,
        changed_predictions=changed,
        validation_n=total,
        warnings=tuple(warnings),
    )


def _count_changed_predictions(run: Run, model: Classifier) -> tuple[int, int]:
    """Return how many of the run's test predictions are different in float32, and how many there are."""
    dataset = open_run_data(run)
    images = dataset.images.take(dataset.where("test"))
    table = run.table(layout.PREDICTIONS).cells
    recorded = table["prediction"][table["split"] == "test"].to_numpy()
    changed = 0
    with torch.no_grad(), track("Checking the test predictions in float32", len(images)) as advance:
        for rows, pixels in stream(images, model.image_size, BATCH_SIZE):
            logits = model(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
            predicted = prediction_columns(logits, logits, model.classes, multi_label=model.multi_label)["prediction"]
            changed += int((predicted != recorded[rows]).sum())
            advance(len(rows))
    return changed, len(images)
