"""`unskew discover`."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import torch

from unskew.commands.options import DiscoverOptions, Features, PathLike
from unskew.commands.report import write_record
from unskew.commands.settings import DiscoverSettings
from unskew.commands.support.artifacts import save_example
from unskew.commands.support.provenance import TRAINING_LIBRARIES, command_line, inputs_fingerprint, versions
from unskew.commands.support.run_data import open_run_data, path_only
from unskew.data.cache import Pixels, decode
from unskew.data.dataset import Dataset
from unskew.data.grouping import unit_ids
from unskew.data.matching import matching_columns
from unskew.data.saving import splits_frame
from unskew.data.skipping import skip_unreadable
from unskew.data.tables import write_table
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.linear import Standardiser
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import CachedImages, as_tensor
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings, warn
from unskew.metrics.confirming import confirm
from unskew.metrics.groups import Indices
from unskew.metrics.halves import hold_out
from unskew.metrics.intervals import ALPHA, Tally
from unskew.metrics.proposing import propose
from unskew.metrics.slices import Mask, Outcomes, Region, assign
from unskew.models.encoder import Classifier
from unskew.results import ColumnMatch, Discovery, Slice
from unskew.runs import layout
from unskew.runs.initial_model import model_of
from unskew.runs.reading import is_run, open_run
from unskew.runs.record import CompareRecord, DiscoverRecord, Example, SlicePictures, TrainRecord
from unskew.runs.writing import check_free, publishing, unused_folder, working_in

NO_SLICE = "none"
PICTURES = 8


@dataclass(frozen=True)
class Search:
    """The model's features and outputs for every row, and the proposed slices. Test rows propose nothing."""

    dataset: Dataset
    rows: Outcomes
    fitting: Mask
    confirming: Mask
    regions: list[Region]
    slices: Indices


@out_of_memory_as_error("Use another --device, or a machine with more memory.")
def discover(
    run: PathLike, *, features: Features | None = None, out: PathLike | None = None, **options: Unpack[DiscoverOptions]
) -> Discovery:
    """Find slices of a class on which a run's model fails, without attribute labels.

    Args:
        run: A run folder of `train` or `compare`, or their result.
        features: The run's feature vectors, if it was trained on an array or its `.npy` file has moved.
        out: The run folder to create. The default is a new one under `runs/`.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The slices, with the confirmed ones first, and their accuracies on rows that did not propose them.

    Example:
        >>> unskew.discover("runs/scans", out="runs/slices").source.name
        'scans'
    """
    settings = DiscoverSettings.parse({"features": path_only(features), "out": out, **options})
    source = open_run(run)
    record = source.record
    if not isinstance(record, TrainRecord | CompareRecord):
        raise UnskewError(f"{source.folder} is a run of {record.command}. discover needs one of train or compare.")
    folder = settings.out.expanduser() if settings.out else unused_folder(f"{source.folder.resolve().name}-slices")
    if folder.resolve() == source.folder.resolve():
        raise UnskewError(
            f"--out {folder} is the run that is examined, whose model would be lost. Name another folder."
        )
    check_free(folder, overwrite=settings.overwrite)
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": settings.precision}))
    model = model_of(source)
    assert isinstance(model, Classifier)
    dataset = open_run_data(source, root=settings.root, features=settings.features or features)
    with collect_warnings() as warnings:
        dataset = skip_unreadable(dataset) if settings.skip_unreadable else dataset
        pixels = None
        if dataset.features is None:
            pixels = decode(dataset.images, model.image_size)
            inputs, encoded = (
                inputs_fingerprint(pixels.digests),
                extract_features(model.encoder, CachedImages(pixels), hardware),
            )
        else:
            inputs, encoded = inputs_fingerprint(dataset.features), as_tensor(dataset.features)
        _warn_about_run(record, inputs)
        search = _search(dataset, model, encoded, settings.seed)
    slices, order = _confirmed(search, label_free=_is_label_free(record))
    with working_in(folder, {"the command": "discover"}, overwrite=settings.overwrite), publishing(folder) as staged:
        _write_tables(staged, search, order, slices)
        results = Discovery(
            slices=slices,
            source=source.folder,
            fitting_rows=search.fitting.sum(),
            confirming_rows=search.confirming.sum(),
            errors=search.rows.wrong[search.fitting | search.confirming].sum(),
            folder=folder,
            warnings=warnings,
        )
        shown = [] if settings.no_images else zip(slices, order, strict=True)
        found = DiscoverRecord(
            command_line=command_line("discover", [os.fspath(run)], settings, folder),
            settings=settings.model_dump(mode="json") | {"device": str(hardware.device)},
            versions=versions(TRAINING_LIBRARIES),
            data=record.data.model_copy(update={"skipped": [*record.data.skipped, *dataset.skipped]}),
            results=results,
            pictures={one.id: _pictures(staged, search, pixels, index) for one, index in shown if pixels},
        )
        write_record(staged, found)
    return results


def _warn_about_run(record: TrainRecord | CompareRecord, fingerprint: str) -> None:
    method = record.results.method if isinstance(record, TrainRecord) else record.results.recommended
    if method.endswith("dfr"):
        warn(f"{method} fitted its head on the validation rows, which hides its errors there. Examine a run of erm.")
    if record.data.image_fingerprint != fingerprint:
        warn("Some inputs have changed since the run was made, so its model may never have been evaluated on these.")


def _search(dataset: Dataset, model: Classifier, features: torch.Tensor, seed: int) -> Search:
    with torch.no_grad():
        logits = model.head(features).numpy()
    train, validation = dataset.where("train"), dataset.where("validation")
    labels = pd.Index(model.classes).get_indexer(pd.Index(dataset.rows["label"]))
    units = unit_ids(dataset.rows["unit"])
    rows = Outcomes(
        Standardiser(features[train])(features)[:, :-1].numpy(),
        labels,
        logits,
        np.arange(len(dataset)) if units is None else units,
    )
    fitting, confirming = np.zeros((2, len(dataset)), dtype=bool)
    confirming[validation] = hold_out(labels[validation], rows.units[validation], 0.5, seed)
    fitting[validation] = ~confirming[validation]
    regions = propose(rows.take(fitting))
    return Search(dataset, rows, fitting, confirming, regions, assign(regions, rows.features, labels))


def _is_label_free(record: TrainRecord | CompareRecord) -> bool:
    """Return whether the encoder never saw the labels. One from `--weights` or from a run may have."""
    return record.frozen and not record.settings["weights"] and not is_run(Path(record.settings["model"]).expanduser())


def _confirmed(search: Search, *, label_free: bool) -> tuple[list[Slice], list[int]]:
    """Test the slices on the confirming rows. Return them, confirmed and worst first, with their regions' indices."""
    dataset, rows = search.dataset, search.rows.take(search.confirming)
    members = [search.slices[search.confirming] == index for index in range(len(search.regions))]
    training = search.rows.take((dataset.rows["split"] == "train").to_numpy()) if label_free else None
    p_values = confirm(search.regions, rows, training)
    found = {}
    for index, (region, own, p_value) in enumerate(zip(search.regions, members, p_values, strict=True)):
        if not own.any():
            continue
        of_class = rows.labels == region.label
        tallies = [
            Tally.of(~rows.wrong[some], np.zeros(some.sum(), dtype=np.intp), 1, rows.units[some])
            for some in (own, of_class)
        ]
        seen = (search.rows.labels == region.label) & (dataset.rows["split"] != "test").to_numpy()
        matches = matching_columns(dataset.others[seen], search.slices[seen] == index)
        found[index] = Slice(
            id="",
            label=dataset.classes[region.label],
            n=own.sum(),
            accuracy=tallies[0].accuracy[0],
            interval=tuple(bound[0] for bound in tallies[0].wilson()),
            class_n=of_class.sum(),
            class_accuracy=tallies[1].accuracy[0],
            class_interval=tuple(bound[0] for bound in tallies[1].wilson()),
            confirmed=p_value <= ALPHA,
            p_value=p_value,
            train_n=np.sum(search.slices[dataset.where("train")] == index),
            matches=[ColumnMatch(**asdict(match)) for match in matches[:3]],
        )
    order = sorted(found, key=lambda index: (not found[index].confirmed, found[index].accuracy))
    return [found[index].model_copy(update={"id": f"slice-{rank}"}) for rank, index in enumerate(order, start=1)], order


def _write_tables(folder: Path, search: Search, order: list[int], slices: list[Slice]) -> None:
    dataset = search.dataset
    ids = {index: one.id for index, one in zip(order, slices, strict=True)}
    names = pd.Series([ids.get(index, NO_SLICE) for index in search.slices.tolist()])
    write_table(pd.DataFrame({"path": dataset.rows["path"], "slice": names}), folder / layout.SLICES)
    write_table(splits_frame(replace(dataset, attributes=names.to_frame("slice"))), folder / layout.SPLITS)


def _pictures(folder: Path, search: Search, pixels: Pixels, index: int) -> SlicePictures:
    """Save typical validation images of the slice, and of the rest of its class."""
    rows, region = search.rows, search.regions[index]
    of_class = (rows.labels == region.label) & (search.fitting | search.confirming)

    def typical(marked: Mask) -> list[Example]:
        some = np.flatnonzero(marked)
        depths = region.depth(rows.features[some])
        nearest = some[np.argsort(np.abs(depths - np.median(depths)))[:PICTURES]] if len(some) else some
        classes = search.dataset.classes
        return [
            save_example(folder, search.dataset, pixels, row, rows.confidence[row], classes[rows.predictions[row]])
            for row in nearest
        ]

    return SlicePictures(
        typical=typical(of_class & (search.slices == index)), rest=typical(of_class & (search.slices < 0))
    )
