"""`unskew annotate`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, get_args

import numpy as np
import pandas as pd

from unskew.commands.options import AnnotateOptions, DataArgument, Features, ModelArgument, Names, PathLike
from unskew.data.attributes import is_mostly_blank
from unskew.data.cells import TEXT, blanks
from unskew.data.dataset import Data
from unskew.data.grouping import Grouping
from unskew.datasets.opening import min_group_of, open_data
from unskew.diagnosis.annotate import ROUND, Action, Annotator, Answerer, answer_by_words, checked_values
from unskew.diagnosis.image_text import ImageTextModel
from unskew.diagnosis.inference import AttributeInputs
from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings, note, warn
from unskew.io.attributes import ANSWERED_BY, safe_name
from unskew.io.listing import is_table
from unskew.io.saving import splits_frame
from unskew.io.tables import read_table
from unskew.metrics.groups import MISSING, Indices
from unskew.reports.annotate import problems
from unskew.reports.saving import results_of, write_run
from unskew.results import Annotation
from unskew.runs import layout
from unskew.runs.answers import AnswerLog
from unskew.runs.earlier_run import with_splits_of
from unskew.runs.encoding import compare_flags, encode_rows, feature_files, require_images, with_columns
from unskew.runs.provenance import record_fields, summarise
from unskew.runs.reading import Run, is_object
from unskew.runs.record import AnnotateRecord
from unskew.runs.writing import lock_folder, output_folder, publishing
from unskew.settings import AnnotateSettings

Ask = Callable[[list[int]], Sequence[Any]]
DEFAULT_BUDGET, WORDS_BUDGET = 100, 200


@out_of_memory_as_error("Use another --device, or a machine with more memory.")
def annotate(
    data: DataArgument,
    *,
    attribute: str | None = None,
    values: Names | None = None,
    budget: int | None = None,
    ask: Ask | None = None,
    unit: str | None = None,
    features: Features | None = None,
    model: ModelArgument | None = None,
    out: PathLike | None = None,
    **options: Unpack[AnnotateOptions],
) -> Annotation:
    """Ask about a few well-chosen images, so that `compare` can infer an attribute for all the others.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of classes, a benchmark or a `Data`.
        attribute: The name of what you suspect, such as "style".
        values: Its possible values.
        budget: The number of rows to ask about. The default is 100, or 200 with `by_words=True`.
        ask: A function from a list of row positions in the data to one value, or None, for each. Without it or
            `by_words=True`, a page is served on this machine until you finish there.
        unit: The column that names the patient or other source of each row.
        features: An N×D array or `.npy` file to use instead of an encoder's features, with one row per table row.
        model: The frozen encoder: its name, its folder, an earlier run, or your own `nn.Module`.
        out: The run folder. If it holds earlier answers, they are kept. The default is a new one under `runs/`, and
            none for a `Data` that needs no page.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The number of answers, and the held-out accuracy of the inference. Its `data`, or its folder's `splits.csv`,
        has the attribute where it was answered.

    Example:
        >>> import pandas as pd
        >>> hospital = pd.read_csv("scans.csv")["hospital"]
        >>> options = {"attribute": "site", "values": ["North", "South"], "budget": 40}
        >>> unskew.annotate("scans.csv", ask=lambda rows: hospital[rows], **options).answered
        40
    """
    given = model if is_object(model) else None
    main = {"attribute": attribute, "values": values, "budget": budget, "unit": unit, "features": features, "out": out}
    settings = AnnotateSettings.parse({"data": data, "model": model if given is None else None, **main, **options})
    values = checked_values(settings.values)
    if ask and settings.by_words:
        raise UnskewError("ask and by_words both answer in your place. Leave one out.")
    folder = _folder(settings, needs_one=not (ask or settings.by_words))
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": settings.precision}))
    with collect_warnings() as warnings, ExitStack() as stack:
        dataset = with_splits_of(settings.model, open_data(with_columns(settings), keep_leaks=True))
        if not ask:
            require_images(dataset, "annotate")
        text_model = ImageTextModel(hardware, "--by-words") if settings.by_words else None
        log = None if folder is None else AnswerLog(folder, settings.attribute)
        if folder and log:
            stack.enter_context(lock_folder(folder, resume=True, overwrite=True))
            if settings.overwrite:
                log.set_aside()
        actions = log.read() if log else []
        encoded = encode_rows(dataset, np.arange(len(dataset)), settings, given, hardware, early=True)
        inputs = AttributeInputs.of(dataset, encoded.features, encoded.width)
        annotator = Annotator(dataset, settings.attribute, values, inputs, settings.data_seed)
        dataset = _with_earlier_answers(annotator, actions)
        flags = ["--attribute", settings.attribute, *(compare_flags(dataset, settings, folder) if folder else [])]
        results = Annotation(**dict(annotator.summary()), compare_flags=flags, folder=folder, warnings=[])
        results = results.model_copy(update={"is_in_memory": dataset.is_in_memory})

        def record(action: Action) -> None:
            if log:
                log.append(action)
            annotator.actions.append(action)

        if text_model:
            record(answer_by_words(annotator, text_model, (settings.budget or WORDS_BUDGET) - len(annotator.answers())))
        elif ask:
            _ask_in_rounds(annotator, ask, _positions(settings, dataset), settings.budget or DEFAULT_BUDGET, record)
        else:
            from unskew.server.app import Session, serve  # only the page needs Flask

            assert log is not None
            serve(Session(annotator, log, settings.budget or DEFAULT_BUDGET, results.command), settings.port)

        summary = annotator.summary()
        for problem in problems(summary):
            warn(problem)
        annotated = _annotated(dataset, annotator)
        is_in_memory = isinstance(data, Data) or given is not None
        run_record = AnnotateRecord(
            **record_fields(
                "annotate", None if is_in_memory or ask else [settings.data], settings, folder, **encoded.used
            ),
            data=summarise(annotated, encoded.pixels, Grouping(dataset, min_group_of(settings)).sizes()),
            results=results.model_copy(update=dict(summary) | {"warnings": warnings}),
        )
        table = splits_frame(replace(annotated, attributes=annotated.attributes.replace(MISSING, "")))
        run = Run(folder, run_record, {layout.SPLITS: table, **feature_files(dataset, settings)}, data=annotated)
        if folder:
            with publishing(folder) as staged:
                write_run(run, staged)
    return results_of(run)


def _folder(settings: AnnotateSettings, *, needs_one: bool) -> Path | None:
    """Return the run folder. One that holds answers is continued, and answers given on a page always get one."""
    has_answers = settings.out is not None and (settings.out.expanduser() / layout.ANSWERS).is_file()
    name = settings.run_name("annotate") or ("annotate" if needs_one else None)
    return output_folder(settings.out, name, overwrite=settings.overwrite or has_answers)


def _with_earlier_answers(annotator: Annotator, logged: list[Action]) -> Data:
    """Give the annotator the answers of the log, and those of a column of the attribute's name that is mostly blank.

    Return the data without such a column. A fuller one stays, under another name.
    """
    data, header = annotator.data, safe_name(annotator.attribute)
    cells = data.others.get(header)
    if cells is not None and is_mostly_blank(cells := cells.replace(MISSING, "")):
        by_model = data.others.get(ANSWERED_BY + header, pd.Series("", cells.index)) == "model"
        annotator.first_values = list(dict.fromkeys([*annotator.first_values, *sorted(set(cells) - {""})]))
        for source, is_of_source in (("model", by_model), ("user", ~by_model)):
            answers = cells[(cells != "") & is_of_source].to_dict()
            annotator.actions.append(annotator.action(answers, source))  # type: ignore[arg-type]
        data = replace(data, others=data.others.drop(columns=[header, ANSWERED_BY + header], errors="ignore"))
    # A value that an earlier command gave stays, since it has answers.
    used = [value for action in logged for value in action.answers.values() if value]
    added = {action.added_value for action in logged}
    annotator.first_values = list(
        dict.fromkeys([*annotator.first_values, *(name for name in used if name not in added)])
    )
    annotator.actions += logged
    if logged:
        note(f"Continuing with {len(annotator.answers()):,} earlier answers.")
    return data


def _positions(settings: AnnotateSettings, dataset: Data) -> Indices:
    """Return each row's position in the data as the user gave it, before any was filtered out or merged."""
    if dataset.feature_rows is not None:
        return dataset.feature_rows.index
    source = settings.data if settings.in_memory_data is None else settings.in_memory_data
    if isinstance(source, Data):
        paths = source.rows["path"]
    elif is_table(source) and (column := (table := read_table(source)).find(settings.image or "path")):
        paths = table.cells[column]
    else:
        return np.arange(len(dataset))
    first = pd.Series(np.arange(len(paths)), paths.to_numpy()).groupby(level=0).first()
    return np.arange(len(dataset)) if len(paths) == len(dataset) else first[dataset.rows["path"]].to_numpy()


def _ask_in_rounds(
    annotator: Annotator, ask: Ask, positions: Indices, budget: int, record: Callable[[Action], None]
) -> None:
    def next_count(added: int) -> int:
        return min(ROUND, budget - len(annotator.answers("user")) - added)

    record(annotator.finishing_round({}, next_count(0)))
    while rows := annotator.round:
        answers = list(ask(positions[rows].tolist()))
        if len(answers) != len(rows):
            raise UnskewError(
                f"ask was given {len(rows)} rows and returned {len(answers)} answers. Return one for each."
            )
        record(annotator.finishing_round(dict(zip(rows, answers, strict=True)), next_count(len(rows))))


def _annotated(dataset: Data, annotator: Annotator) -> Data:
    """Return the data with the answers as its attribute, and a column that says who gave each."""
    column, sources = pd.Series(MISSING, dataset.rows.index, TEXT), blanks(dataset.rows.index)
    header = safe_name(annotator.attribute)
    if header not in dataset.others and header in annotator.data.others:  # its test rows keep the user's own values
        column = annotator.data.others[header].replace("", MISSING).mask(annotator.inputs.is_usable, MISSING)
    for source in get_args(Answerer):
        answers = {row: value for row, value in annotator.answers(source).items() if value}
        column.iloc[list(answers)], sources.iloc[list(answers)] = list(answers.values()), source
    others = dataset.others.assign(**{ANSWERED_BY + header: sources})
    return replace(dataset, attributes=column.to_frame(annotator.attribute), others=others, numbers={})
