"""`unskew predict`."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from unskew.commands.options import DataArgument, Features, ModelArgument, PathLike, PredictOptions
from unskew.data.alignment import in_column_order
from unskew.data.checks import warn_of_skipped
from unskew.data.dataset import Data
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import source_of
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import load_inputs, to_device
from unskew.errors import UnskewError
from unskew.feedback import track
from unskew.files import check_new_file
from unskew.images.cache import StreamedPixels, stream, with_range
from unskew.io.features import features_of, load_features
from unskew.io.listing import find_images
from unskew.io.tables import read_table, table_writer
from unskew.models.encoder import Classifier
from unskew.results import Predicted, SkippedImage
from unskew.runs.initial_model import classifiers_for
from unskew.runs.models import model_of
from unskew.runs.reading import Run, is_users_own, open_run
from unskew.runs.run_data import as_given_to, path_only
from unskew.runs.tables import prediction_columns
from unskew.settings import PredictSettings

Batches = Iterator[tuple[Any, Tensor]]  # row indices, and those rows' inputs


@out_of_memory_as_error("Lower --batch-size.")
def predict(
    run: ModelArgument,
    images: DataArgument | None = None,
    *,
    features: Features | None = None,
    out: PathLike | None = None,
    **options: Unpack[PredictOptions],
) -> Predicted:
    """Write the predicted class and the probabilities of each image or feature vector to a CSV file.

    Args:
        run: A run of `train` or `compare` (its folder or its result), or a fitted estimator. With a `Data`, it may
            also be your own `nn.Module`.
        images: A folder, a table, one image or a `Data`. With `features`, a table only names the rows.
        features: An N×D array, DataFrame or `.npy` file, for a run that was trained on feature vectors.
        out: The CSV file to write.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The file, and the number of rows predicted as each class.

    Example:
        >>> list(unskew.predict("runs/scans", "images", out="predictions.csv").counts)
        ['healthy', 'sick']
    """
    settings = PredictSettings.parse({"features": path_only(features), "out": out, **options})
    file, features = settings.out.expanduser(), settings.features or features
    if isinstance(images, str | os.PathLike) and file.exists() and Path(images).exists() and file.samefile(images):
        raise UnskewError(f"--out {file} is the table of images itself. Name another file.")
    check_new_file(file, ".csv", overwrite=settings.overwrite)
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": settings.precision}))
    source, problems = None if is_users_own(run) else open_run(run), dict[int, str]()
    if isinstance(images, Data):
        data = as_given_to(source, images)
        model = [*classifiers_for(run, data).values()][-1]
        inputs_of_rows, paths = source_of(data, model.encoder.architecture, StreamedPixels), data.rows["path"].tolist()
        size = settings.batch_size or hardware.evaluation_batch(model.encoder.architecture.input_shape[-1])
        parts = torch.arange(len(data)).split(size)
        batches: Batches = ((rows.numpy(), load_inputs(inputs_of_rows, rows, hardware)) for rows in parts)
    elif source is None:
        raise UnskewError("Your own model needs its inputs as a Data, such as unskew.Data(X).")
    else:
        model = _classifier(source)
        paths, batches = _file_batches(source, model, images, features, settings, hardware, problems)

    to_device(model, hardware)
    counts = Counter(dict.fromkeys(model.classes, 0))
    with table_writer(file) as append, track(f"Predicting {len(paths):,} rows", len(paths)) as advance:
        for rows, inputs in batches:
            with hardware.inference():
                logits = model(inputs.to(hardware.device)).cpu()
            frame = prediction_columns(
                logits, model.calibrated(logits.double()), model.classes, multi_label=model.multi_label
            )
            frame.insert(0, "path", [paths[row] for row in rows])
            append(frame)
            predicted = (logits > 0).nonzero()[:, 1] if model.multi_label else logits.argmax(dim=1)
            counts.update(model.classes[index] for index in predicted.tolist())
            advance(len(rows))
    skipped = [SkippedImage(path=paths[row], problem=problem) for row, problem in problems.items()]
    if skipped:
        warn_of_skipped(skipped, len(paths))
    return Predicted(file=file, n=len(paths) - len(skipped), counts=counts, skipped=skipped)


def _classifier(run: Run) -> Classifier:
    model = model_of(run)
    if not isinstance(model, Classifier):
        raise UnskewError(
            f"{run.name} is an encoder, with no classes to predict. Use it as the --model of train or compare."
        )
    return model


def _file_batches(
    run: Run,
    model: Classifier,
    images: Any,
    features: Any,
    settings: PredictSettings,
    hardware: Hardware,
    problems: dict[int, str],
) -> tuple[list[str], Batches]:
    """Return each row's name, and the batches. Reading them adds any skipped images to `problems`."""
    architecture = model.encoder.architecture
    if width := architecture.features:
        if features is None:
            raise UnskewError(f"{run.name} was trained on feature vectors. Give the new ones with --features.")
        features = in_column_order(features, architecture.feature_names)
        return _feature_batches(features, images, width, settings.batch_size or 4096)
    if features is not None or images is None:
        raise UnskewError(f"{run.name} was trained on images. Name a folder, a table or an image, and no --features.")
    if not model.image_size:
        raise UnskewError(f"{architecture.name} was trained with your own preprocessing. Give its inputs as a Data.")
    paths, files = find_images(images, image=settings.image, root=settings.root, allow_missing=settings.skip_unreadable)
    files, size = with_range(files, run.value_range), settings.batch_size or hardware.evaluation_batch(model.image_size)
    decoded = stream(files, model.image_size, size, problems if settings.skip_unreadable else None)
    return paths, (
        (rows, hardware.send(torch.from_numpy(pixels)).permute(0, 3, 1, 2) / 255) for rows, pixels in decoded
    )


def _feature_batches(features: Any, table: Any, width: int, batch_size: int) -> tuple[list[str], Batches]:
    """Return each row's name, which is its path in the table or else its number, and the batches."""
    if table is None:
        matrix = load_features(features)
        names = [str(row) for row in range(len(matrix))]
    else:
        cells = read_table(table)
        rows, column = features_of(cells, features), cells.find("path")
        matrix, names = rows.load(), cells.cells[column].tolist() if column else list(map(str, rows.index))
    if matrix.shape[1] != width:
        raise UnskewError(f"The model takes {width:,} features per row, and --features has {matrix.shape[1]:,}.")
    parts = np.array_split(np.arange(len(matrix)), range(batch_size, len(matrix), batch_size))
    return names, ((part, torch.from_numpy(matrix[part])) for part in parts)
