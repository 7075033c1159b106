"""`unskew export`."""

import os
from typing import Any

from unskew.commands.load import load
from unskew.commands.settings import ExportSettings
from unskew.files import atomic, check_new_file
from unskew.models.encoder import Classifier
from unskew.models.onnx import require_onnx, write_onnx
from unskew.models.storage import describe_model
from unskew.results import Exported


def export(run: str | os.PathLike[str], **options: Any) -> Exported:
    """Write a run's model to the ONNX file `out`, once onnxruntime has given the same outputs as torch."""
    settings = ExportSettings.parse(options)
    file = settings.out.expanduser()
    check_new_file(file, ".onnx", overwrite=settings.overwrite)
    require_onnx()
    model = load(run)
    with atomic(file) as scratch:
        difference = write_onnx(model, scratch)
    classes = model.classes if isinstance(model, Classifier) else None
    features = describe_model(model).architecture.features
    return Exported(
        file=file, image_size=model.image_size, features=features, classes=classes, largest_difference=difference
    )
