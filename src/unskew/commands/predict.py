"""`unskew predict`."""

import os
from collections import Counter
from typing import Any

import torch

from unskew.commands.load import load
from unskew.commands.settings import PredictSettings
from unskew.commands.support.artifacts import prediction_columns
from unskew.data.cache import stream
from unskew.data.listing import find_images
from unskew.data.skipping import warn_of_skipped
from unskew.data.tables import table_writer
from unskew.engine.hardware import Hardware
from unskew.engine.images import place
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.feedback import track
from unskew.files import check_new_file
from unskew.models.encoder import Classifier
from unskew.results import Predicted, SkippedImage


@out_of_memory_as_error("Lower --batch-size.")
def predict(run: str | os.PathLike[str], images: str | os.PathLike[str], **options: Any) -> Predicted:
    """Write the class and the probabilities of each image in a folder or a table to the CSV file `out`."""
    settings = PredictSettings.parse(options)
    file = settings.out.expanduser()
    if file.exists() and os.path.exists(images) and file.samefile(images):  # noqa: PTH110
        raise UnskewError(f"--out {file} is the table of images itself. Name another file.")
    check_new_file(file, ".csv", overwrite=settings.overwrite)
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": settings.precision}))
    model = load(run)
    if not isinstance(model, Classifier):
        raise UnskewError(
            f"{os.fspath(run)} is an encoder, with no classes to predict. Use it as the --model of train or compare."
        )
    paths, source = find_images(
        os.fspath(images), image=settings.image, root=settings.root, allow_missing=settings.skip_unreadable
    )
    place(model, hardware)
    counts = Counter(dict.fromkeys(model.classes, 0))
    problems: dict[int, str] = {}
    batch_size = settings.batch_size or hardware.evaluation_batch(model.image_size)
    batches = stream(source, model.image_size, batch_size, problems if settings.skip_unreadable else None)
    with table_writer(file) as append, track(f"Predicting {len(paths):,} images", len(paths)) as advance:
        for rows, pixels in batches:
            with hardware.inference():
                logits = model(hardware.send(torch.from_numpy(pixels)).permute(0, 3, 1, 2) / 255)
            frame = prediction_columns(logits.cpu(), model.classes)
            frame.insert(0, "path", [paths[row] for row in rows])
            append(frame)
            counts.update(frame["prediction"])
            advance(len(rows))
    skipped = [SkippedImage(path=paths[row], problem=problem) for row, problem in problems.items()]
    if skipped:
        warn_of_skipped(skipped, len(paths))
    return Predicted(file=file, n=len(paths) - len(skipped), counts=counts, skipped=skipped)
