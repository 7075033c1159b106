"""`unskew scan`: rank the possible shortcuts before training."""

from typing import Unpack

from unskew.commands.options import DataArgument, Features, ModelArgument, PathLike, ScanOptions
from unskew.data.dataset import Data
from unskew.data.grouping import Grouping
from unskew.datasets.opening import min_group_of, open_data
from unskew.diagnosis import scan as diagnosis
from unskew.diagnosis.describing import describe_classes
from unskew.diagnosis.examples import Pictures
from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.feedback import collect_warnings
from unskew.io.saving import splits_frame
from unskew.reports.saving import results_of, save_run
from unskew.results import Scan
from unskew.runs import layout
from unskew.runs.earlier_run import with_splits_of
from unskew.runs.encoding import compare_flags, encode_rows, feature_files, with_columns, word_model
from unskew.runs.provenance import record_fields, summarise
from unskew.runs.reading import Run, is_object
from unskew.runs.record import ScanRecord
from unskew.runs.writing import output_folder
from unskew.settings import ScanSettings


@out_of_memory_as_error("Use --limit, another --device, or a machine with more memory.")
def scan(
    data: DataArgument,
    *,
    unit: str | None = None,
    features: Features | None = None,
    model: ModelArgument | None = None,
    out: PathLike | None = None,
    **options: Unpack[ScanOptions],
) -> Scan:
    """Rank the columns, image properties and DICOM tags that a model could use as shortcuts.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of classes, a benchmark or a `Data`.
        unit: The column that names the patient or other source of each row.
        features: An N×D array or `.npy` file to use instead of an encoder's features, with one row per table row.
        model: The frozen encoder: its name, its folder, an earlier run, or your own `nn.Module`.
        out: The run folder to create. The default is a new one under `runs/`, and none for a `Data`.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The candidates with the highest risk first, the skipped columns, near-duplicates across splits, and the
        `compare` command to run next.

    Example:
        >>> found = unskew.scan("scans.csv", unit="patient")
        >>> {one.name: one.flagged for one in found.candidates}["hospital"]
        True
    """
    given = model if is_object(model) else None
    main = {"unit": unit, "features": features, "model": model if given is None else None, "out": out}
    settings = ScanSettings.parse({"data": data, **main, **options})
    output_folder(settings.out, None, overwrite=settings.overwrite)
    with collect_warnings() as warnings:
        dataset = with_splits_of(settings.model, open_data(with_columns(settings), keep_leaks=True))
        hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": settings.precision}))
        describer = word_model(settings, dataset, hardware)
        rows = diagnosis.rows_to_scan(dataset, settings.data_seed)
        encoded = encode_rows(dataset, rows, settings, given, hardware)
        scanned = diagnosis.scan(dataset, rows, encoded.features.numpy(), settings)
        described = describe_classes(dataset, rows, *describer, settings.data_seed) if describer else {}
    dataset, is_data = scanned.data, isinstance(data, Data)
    folder = output_folder(settings.out, settings.run_name("scan"), overwrite=settings.overwrite)
    flags = next((found.flags for found in scanned.candidates if found.flagged and not found.determines_label), [])
    results = Scan(
        candidates=scanned.candidates,
        skipped=scanned.columns.skipped,
        duplicates=list(scanned.copies.values()),
        has_images=scanned.measurements is not None,
        n=len(rows),
        units=scanned.units,
        compare_flags=[*flags, *compare_flags(dataset, settings, folder)] if folder else [],
        words={label: description.words for label, description in described.items()},
        is_in_memory=dataset.is_in_memory,
        folder=folder,
        warnings=warnings,
    )
    files = {layout.SPLITS: splits_frame(dataset), **feature_files(dataset, settings)}
    pictures = Pictures()
    record = ScanRecord(
        **record_fields("scan", None if is_data or given else [settings.data], settings, folder, **encoded.used),
        data=summarise(dataset, encoded.pixels, Grouping(dataset, min_group_of(settings)).sizes()),
        results=results,
        evidence=scanned.evidence(pictures, with_images=not settings.no_images),
        copies=[] if settings.no_images else scanned.copy_examples(pictures),
        described={
            label: [pictures.example(dataset, row) for row in description.rows]
            for label, description in described.items()
            if not settings.no_images
        },
    )
    finished = Run(folder, record, files, pictures)
    save_run(finished, overwrite=settings.overwrite)
    return results_of(finished)
