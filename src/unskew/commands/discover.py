"""`unskew discover`."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from unskew.commands.load import model_of
from unskew.commands.report import write_record
from unskew.commands.settings import DiscoverSettings
from unskew.commands.support.examples import keep_example
from unskew.commands.support.provenance import TRAINING_LIBRARIES, command_line, versions
from unskew.data.cache import Pixels, decode
from unskew.data.dataset import Dataset
from unskew.data.grouping import unit_ids
from unskew.data.matching import matching_columns
from unskew.data.saving import splits_frame
from unskew.data.settings import DataSettings
from unskew.data.skipping import skip_unreadable
from unskew.data.tables import write_table
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import open_data
from unskew.engine.features import cached_features
from unskew.engine.hardware import Hardware
from unskew.engine.linear import Standardiser
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings, hushed, warn
from unskew.files import digest
from unskew.metrics.confirming import confirm
from unskew.metrics.groups import Indices
from unskew.metrics.halves import hold_out
from unskew.metrics.intervals import ALPHA, Tally
from unskew.metrics.proposing import propose
from unskew.metrics.slices import Mask, Outcomes, Region, assign
from unskew.models.encoder import Classifier
from unskew.results import ColumnMatch, Discovery, Slice
from unskew.runs import layout
from unskew.runs.reading import Run, is_run, open_run
from unskew.runs.record import CompareRecord, DiscoverRecord, Example, SlicePictures, TrainRecord
from unskew.runs.writing import check_free, publishing, unused_folder, working_in

NO_SLICE = "none"
PICTURES = 8


@dataclass(frozen=True)
class Search:
    """Every row as the model sees it, and the slices that were proposed. Test rows are only assigned to them."""

    dataset: Dataset
    rows: Outcomes
    fitting: Mask
    confirming: Mask
    regions: list[Region]
    slices: Indices


@out_of_memory_as_error("Use another --device, or a machine with more memory.")
def discover(run: str | os.PathLike[str], **options: Any) -> Discovery:
    """Find slices of a class where a run's model fails. The options are the command's flags, with `_` for `-`."""
    settings = DiscoverSettings.parse(options)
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
    dataset = _data_of(source, record, settings.root)
    with collect_warnings() as warnings:
        dataset = skip_unreadable(dataset) if settings.skip_unreadable else dataset
        pixels = decode(dataset.images, model.image_size)
        _warn_of_doubts(record, pixels)
        search = _search(dataset, model, pixels, hardware, settings.seed)
    slices, order = _confirmed(search, plain_features=_has_plain_features(record))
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
            pictures={one.id: _pictures(staged, search, pixels, place) for one, place in shown},
        )
        write_record(staged, found)
    return results


def _data_of(source: Run, record: TrainRecord | CompareRecord, root: Path | None) -> Dataset:
    """The run's own rows, with its attributes among the other columns."""
    benchmark = BENCHMARKS.get(record.settings["data"])
    if root is None and benchmark and benchmark.aligned is not None:  # its images are made again from what lies there
        root = record.settings["root"]
    with hushed():
        return open_data(DataSettings(data=str(source.file(layout.SPLITS)), root=root))


def _warn_of_doubts(record: TrainRecord | CompareRecord, pixels: Pixels) -> None:
    method = record.results.method if isinstance(record, TrainRecord) else record.results.recommended
    if method.endswith("dfr"):
        warn(f"{method} fitted its head on the validation rows, which hides its errors there. Examine a run of erm.")
    if record.data.image_fingerprint != digest(pixels.digests.tobytes()):
        warn("Some images have changed since the run was made, so its model may never have been judged on these.")


def _search(dataset: Dataset, model: Classifier, pixels: Pixels, hardware: Hardware, seed: int) -> Search:
    plain = cached_features(model.encoder, pixels, np.arange(len(dataset)), hardware)
    with torch.no_grad():
        logits = model.head(plain).numpy()
    train, validation = dataset.where("train"), dataset.where("validation")
    labels = pd.Index(model.classes).get_indexer(pd.Index(dataset.rows["label"]))
    units = unit_ids(dataset.rows["unit"])
    rows = Outcomes(
        Standardiser(plain[train])(plain)[:, :-1].numpy(),
        labels,
        logits,
        np.arange(len(dataset)) if units is None else units,
    )
    fitting, confirming = np.zeros((2, len(dataset)), dtype=bool)
    confirming[validation] = hold_out(labels[validation], rows.units[validation], 0.5, seed)
    fitting[validation] = ~confirming[validation]
    regions = propose(rows.take(fitting))
    return Search(dataset, rows, fitting, confirming, regions, assign(regions, rows.features, labels))


def _has_plain_features(record: TrainRecord | CompareRecord) -> bool:
    """Whether the encoder cannot have learnt the training labels, as one from `--weights` or from a run may have."""
    return record.frozen and not record.settings["weights"] and not is_run(Path(record.settings["model"]).expanduser())


def _confirmed(search: Search, *, plain_features: bool) -> tuple[list[Slice], list[int]]:
    """The slices that have confirming rows, the confirmed ones first and each kind worst first, and their regions."""
    dataset, rows = search.dataset, search.rows.take(search.confirming)
    members = [search.slices[search.confirming] == place for place in range(len(search.regions))]
    training = search.rows.take((dataset.rows["split"] == "train").to_numpy()) if plain_features else None
    chances = confirm(search.regions, rows, training)
    found = {}
    for place, (region, own, chance) in enumerate(zip(search.regions, members, chances, strict=True)):
        if not own.any():
            continue
        of_class = rows.labels == region.label
        tallies = [
            Tally.of(~rows.wrong[some], np.zeros(some.sum(), dtype=np.intp), 1, rows.units[some])
            for some in (own, of_class)
        ]
        seen = (search.rows.labels == region.label) & (dataset.rows["split"] != "test").to_numpy()
        matches = matching_columns(dataset.others[seen], search.slices[seen] == place)
        found[place] = Slice(
            id="",
            label=dataset.classes[region.label],
            n=own.sum(),
            accuracy=tallies[0].accuracy[0],
            interval=tuple(bound[0] for bound in tallies[0].wilson()),
            class_n=of_class.sum(),
            class_accuracy=tallies[1].accuracy[0],
            class_interval=tuple(bound[0] for bound in tallies[1].wilson()),
            confirmed=chance <= ALPHA,
            p_value=chance,
            train_n=np.sum(search.slices[dataset.where("train")] == place),
            matches=[ColumnMatch(**asdict(match)) for match in matches[:3]],
        )
    order = sorted(found, key=lambda place: (not found[place].confirmed, found[place].accuracy))
    return [found[place].model_copy(update={"id": f"slice-{rank}"}) for rank, place in enumerate(order, start=1)], order


def _write_tables(folder: Path, search: Search, order: list[int], slices: list[Slice]) -> None:
    dataset = search.dataset
    ids = {place: one.id for place, one in zip(order, slices, strict=True)}
    names = pd.Series([ids.get(place, NO_SLICE) for place in search.slices.tolist()])
    write_table(pd.DataFrame({"path": dataset.rows["path"], "slice": names}), folder / layout.SLICES)
    write_table(splits_frame(replace(dataset, attributes=names.to_frame("slice"))), folder / layout.SPLITS)


def _pictures(folder: Path, search: Search, pixels: Pixels, place: int) -> SlicePictures:
    """Validation images from the middle of the slice, and from the middle of the rest of its class."""
    rows, region = search.rows, search.regions[place]
    of_class = (rows.labels == region.label) & (search.fitting | search.confirming)

    def typical(marked: Mask) -> list[Example]:
        some = np.flatnonzero(marked)
        depths = region.depth(rows.features[some])
        nearest = some[np.argsort(np.abs(depths - np.median(depths)))[:PICTURES]] if len(some) else some
        classes = search.dataset.classes
        return [
            keep_example(folder, search.dataset, pixels, row, rows.confidence[row], classes[rows.predictions[row]])
            for row in nearest
        ]

    return SlicePictures(
        typical=typical(of_class & (search.slices == place)), rest=typical(of_class & (search.slices < 0))
    )
