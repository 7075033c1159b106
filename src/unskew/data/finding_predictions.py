"""Reading a table of multi-label predictions for `audit`, as one table of two classes per finding."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from unskew.data.attributes import read_attributes
from unskew.data.labels import SCORE_WORDS, class_named_in, words_of
from unskew.data.multi_label import MASKED, finding_labels, merged_findings, read_finding, read_findings, refuse_labels
from unskew.data.prediction_rows import thresholds_by_column
from unskew.data.predictions import PROBABILITY
from unskew.data.settings import ModelColumns, PredictionSettings
from unskew.data.shaping import require_filled
from unskew.data.tables import Table
from unskew.errors import UnskewError, listing, quoted
from unskew.feedback import note, silenced


def finding_tables(
    table: Table, settings: ModelColumns, images: pd.Series | None
) -> Iterator[tuple[str, Table, PredictionSettings]]:
    """Yield each finding's name, the rows where its label is known, and the settings that read them.

    `images` numbers the images of a table that has a row per annotation.
    """
    findings, sources = read_findings(table, settings)
    if images is not None:
        table = table.keep(~images.duplicated())
        findings = merged_findings(findings, images, from_lists=len(sources) == 1).loc[table.cells.index]
    names = list(findings.columns)
    with silenced():
        refuse_labels(read_attributes(table, settings.attributes, None)[1], sources)
    in_order = len(settings.label) > 1 or bool(settings.findings)
    scores = _columns(table, settings.score, names, "--score", in_order=in_order)
    predictions = _columns(table, settings.prediction, names, "--prediction", in_order=in_order)
    if not (scores or predictions):
        scores = {name: column for name in names if (column := table.find(PROBABILITY + name))}
        if len(scores) < len(names):
            raise UnskewError(
                f"{table.name} has no column {PROBABILITY}{next(name for name in names if name not in scores)}. "
                f"Give --score once for each finding: {listing(names, most=20)}."
            )
    names = list(scores or predictions)
    if len(settings.threshold) not in (0, 1, len(names)):
        raise UnskewError(f"Give one --threshold for all findings, or one for each of the {len(names)}.")
    thresholds = thresholds_by_column(table, list(scores.values()), settings.threshold)
    for index, name in enumerate(names):
        own = [scores.get(name), predictions.get(name)]
        unused = [header for header in table.cells.columns if header.lower().startswith(PROBABILITY)]
        one = replace(table, cells=table.cells.drop(columns=[header for header in unused if header not in own]))
        one = one.with_column("label", finding_labels(findings[name], name)).keep(findings[name] != MASKED)
        if not len(one):
            raise UnskewError(f"{table.name} has no known label for {name}. Leave that finding out.")
        if name in predictions:
            require_filled(one, predictions[name])
            predicted = read_finding(one, predictions[name], settings.positive)
            one = one.with_column(predictions[name], finding_labels(predicted, name))
        columns = {"label": ["label"], "positive": name, "score": own[0], "prediction": own[1]}
        threshold = thresholds[index % len(thresholds)] if thresholds else None
        yield name, one, settings.models[0].model_copy(update=columns | {"threshold": threshold})


def _columns(table: Table, given: list[str], names: list[str], flag: str, *, in_order: bool) -> dict[str, str]:
    """Match columns to findings by name, or else in the order that the user listed, unless a name contradicts it."""
    columns = [table.column(name, flag) for name in given]
    named = [class_named_in(column, names) or "" for column in columns]
    if not columns or (all(named) and len(set(named)) == len(named) and (not in_order or len(named) == len(names))):
        return dict(zip(named, columns, strict=True))
    if in_order and len(columns) == len(names):
        for name, column, owner in zip(names, columns, named, strict=True):
            alike = [owner] if owner else [other for other in names if _shares_a_word(column, other)]
            if alike and name not in alike:
                raise UnskewError(
                    f'{flag} {column} stands in the place of "{name}", but its name is like "{alike[0]}". '
                    f"Give {flag} in the order of the findings, {quoted(names, most=20)}, or rename the columns."
                )
        pairs = (f"{column} for {name}" for column, name in zip(columns, names, strict=True))
        note(f"Pairing {flag} with the findings in order: {listing(pairs)}.")
        return dict(zip(names, columns, strict=True))
    remedy = "in the same order" if in_order else "and name the findings in the same order with --finding"
    raise UnskewError(
        f"{flag} gives {quoted(columns)} for the findings {quoted(names, most=20)}. Give one for each, {remedy}."
    )


def _shares_a_word(column: str, finding: str) -> bool:
    """Return whether a word of either name is a part of the other, as in `p_cardio` and "Cardiomegaly"."""
    column_words = [word for word in words_of(column) if word not in SCORE_WORDS]
    pairs = ((first, second) for first in column_words for second in words_of(finding))
    return any(min(len(first), len(second)) >= 3 and (first in second or second in first) for first, second in pairs)
