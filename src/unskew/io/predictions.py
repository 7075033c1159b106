"""Reading a table of any model's predictions for `audit`. Multi-label ones become one table per finding."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.attributes import band_numbers, check_groups, pool_rare_values
from unskew.data.cells import TEXT, category, map_distinct, map_flag, normalize, to_numbers
from unskew.data.labels import classes_of, default_positive, evident_positive, unknown_positive, words_of
from unskew.data.multi_label import MASKED, finding_labels
from unskew.data.predictions import Predictions
from unskew.data.settings import DEFAULT_THRESHOLD, USER_MIN_GROUP, ModelColumns, PredictionSettings
from unskew.data.splitting import external_site
from unskew.errors import UnskewError, listing, quoted
from unskew.feedback import note, silenced
from unskew.io.attributes import read_attributes, read_saved_numbers
from unskew.io.findings import merged_findings, read_finding, read_findings, refuse_labels
from unskew.io.labels import (
    SCORE_WORDS,
    apply_positive,
    class_named_in,
    listed_classes,
    needs_one_vs_rest,
    one_vs_rest,
    read_labels,
    require_labels,
    scored_class,
    split_at_positive,
)
from unskew.io.listing import IMAGE_ROOT, Generated, table_images
from unskew.io.shaping import filter_and_recode, list_counts, match_value, require_filled
from unskew.io.splits import read_splits
from unskew.io.tables import Table, read_table
from unskew.io.units import read_units

PROBABILITY = "probability:"
_MIDPOINTS = (0, 50)  # of logits and of percentages
_IMAGE_NAME = re.compile(r"(?:image|img|file)[\W_]*(?:id|index|name|path)?|sopinstanceuid", re.I)


def open_predictions(source: str | Path | pd.DataFrame, settings: PredictionSettings, generated: Generated) -> Table:
    """Read a table, apply --where and --map, and measure the image properties that the flags name."""
    return filter_and_recode(
        read_table(source), settings, lambda rows: table_images(rows, settings, default_root(source), generated)
    )


def read_predictions(
    source: str | Path | pd.DataFrame | Table, settings: PredictionSettings, split: str = "test"
) -> Predictions:
    """Read labels and predictions or scores. If the table has splits, only the rows of `split` are evaluated."""
    table = source if isinstance(source, Table) else open_predictions(source, settings, lambda _: None)
    label = table.column(settings.label_column, "--label")
    splits = read_splits(table, settings.split)
    test = _test_rows(table, splits, settings)
    evaluated = pd.Series(True, index=splits.index) if test is None else splits == split
    if not evaluated.any():
        raise UnskewError(f"{table.name} has no {split} rows.")
    rows = table.keep(evaluated)
    require_labels(rows, label)
    given = read_labels(table, label)
    written = classes_of(given)
    settings = _with_scored_class(settings, table, written)
    given = split_at_positive(given, label, settings.positive)
    train = (splits == "train") & ~evaluated & (given != "")
    attributes, attribute_sources = read_attributes(table, settings.attributes, label)
    deciding = (evaluated if test is None else test).to_numpy()  # nothing is trained, so test rows may decide groups
    attributes, numbers = band_numbers(attributes, deciding)
    external = external_site(splits, attributes, table.cells, settings.split)
    numbers = {**read_saved_numbers(table, settings.attributes), **numbers}

    predicted = None
    if prediction := _prediction_column(rows, settings):
        predicted = _predicted_classes(rows, prediction, written, settings)
        predicted = split_at_positive(predicted, prediction, settings.positive, written)
    labels, classes, positive = _two_classes(given, predicted, rows, settings)
    check_groups(labels[evaluated], attributes[evaluated])
    if not (_probability_columns(table) and table.find("unit")):  # a run has already pooled its own table's values
        attributes = pool_rare_values(attributes, deciding, settings.min_group or USER_MIN_GROUP)
    if predicted is not None and positive is not None and needs_one_vs_rest(classes):
        predicted = one_vs_rest(predicted, positive)
    scores = _scores(rows, positive, classes, settings)
    if predicted is None or settings.threshold is not None:
        predicted = _thresholded(scores, positive, classes, settings)

    known = set(labels[given != ""].unique())
    if known <= set(probability_columns := _probability_columns(table)) and (
        positive is None or not needs_one_vs_rest(classes)
    ):
        known |= set(probability_columns)

    units = _units(table, settings, given, used=[label, *attribute_sources])[evaluated]
    ranking = None if scores is None else _unsaturated(scores, rows, positive)
    return Predictions(
        classes=sorted(known),
        labels=labels[evaluated].reset_index(drop=True),
        predictions=predicted.reset_index(drop=True),
        scores=_margins(rows, labels[evaluated], settings) if positive is None else ranking,
        positive=positive,
        attributes=attributes[evaluated].reset_index(drop=True),
        units=units.reset_index(drop=True) if (units != "").any() else None,
        split=None if test is None else split,
        train_labels=labels[train].reset_index(drop=True) if train.any() else None,
        train_attributes=attributes[train].reset_index(drop=True) if train.any() else None,
        external=external,
        probabilities=scores if scores is not None and scores.min() >= 0 and scores.max() <= 1 else None,
        numbers={name: values[evaluated.to_numpy()] for name, values in numbers.items()},
        positive_is_arbitrary=positive is not None and not (settings.positive or evident_positive(classes)),
    )


def default_root(source: str | Path | pd.DataFrame) -> Path:
    """Return the folder where a table's paths start. For a run's predictions.csv, the splits.csv beside it says."""
    path = Path() if isinstance(source, pd.DataFrame) else Path(source).expanduser()
    splits = path.parent / "splits.csv"
    if path.name == "predictions.csv" and splits.is_file() and IMAGE_ROOT in (cells := read_table(splits).cells):
        return path.parent / cells[IMAGE_ROOT].iloc[0]
    return path.parent


def image_column(table: Table, image: str | None) -> str | None:
    """Return the column that identifies each row's image: that of --image, `path`, or one named like `image_id`."""
    by_name = (name for name in table.cells.columns if _IMAGE_NAME.fullmatch(name))
    return table.find(image or "path") or next(by_name, None)


def is_from_a_run(table: Table) -> bool:
    """Return whether a table is a run's own, whose rows, units and groups are already settled."""
    return bool((_probability_columns(table) or table.find(IMAGE_ROOT)) and table.find("unit"))


def _with_scored_class(settings: PredictionSettings, table: Table, labels: list[str]) -> PredictionSettings:
    """Return the settings with the class that --score is named after as the positive class."""
    if settings.score is None:
        return settings
    column, probabilities = table.column(settings.score, "--score"), _probability_columns(table)
    classes = sorted({name for label in labels for name in listed_classes(label)})
    owner = next((name for name in probabilities if probabilities[name] == column), scored_class(column, classes))
    if owner is None:
        return settings
    if settings.positive is None:
        feedback.note(f'Taking {column} as the score of "{owner}", which it is named after.')
        return settings.model_copy(update={"positive": owner})
    if match_value(settings.positive, {*classes, *probabilities}) not in (owner, None):
        raise UnskewError(
            f'{column} is the score of "{owner}", and --positive names "{settings.positive}". '
            "Change one, or rename the column."
        )
    return settings


def _test_rows(table: Table, splits: pd.Series, settings: PredictionSettings) -> pd.Series | None:
    test = splits == "test"
    if test.any():
        feedback.note(f"{table.name} has splits, so its {test.sum():,} test rows (of {len(table):,}) are evaluated.")
        return test
    column = table.parse(settings.split or "split", "--split")[0] if (splits != "").any() else None
    if column is None or any(
        normalize(condition.partition("=")[0]) == normalize(column) for condition in settings.where
    ):
        return None
    example = shlex.quote(f"{column}={table.cells[table.column(column, '--split')][splits != ''].max()}")
    raise UnskewError(
        f"{table.name} has no test rows, only: {list_counts(splits)}. To audit other rows, add --where {example}."
    )


def _probability_columns(table: Table) -> dict[str, str]:
    """Return the `probability:<class>` column of each class, as a run's predictions.csv has them."""
    names = [name for name in table.cells.columns if name.lower().startswith(PROBABILITY)]
    return {category(name[len(PROBABILITY) :]): name for name in names}


def _prediction_column(table: Table, settings: PredictionSettings) -> str | None:
    if settings.prediction is not None:
        if settings.threshold is not None:
            raise UnskewError("--threshold turns --score into predictions, and --prediction has them. Leave one out.")
        return table.column(settings.prediction, "--prediction")
    if settings.score is not None:
        return None
    if (column := table.find("prediction")) is None:
        raise UnskewError(
            f'{table.name} has no column "prediction". It has: {listing(table.cells.columns, most=40)}. '
            "Name the predicted classes with --prediction, or the scores of the positive class with --score."
        )
    return column


def _predicted_classes(table: Table, column: str, classes: list[str], settings: PredictionSettings) -> pd.Series:
    """Return the predictions, with the same spelling as the labels."""
    cells = table.cells[column]
    require_filled(table, column)
    known = {*classes, *_probability_columns(table), *(part for label in classes for part in listed_classes(label))}
    if settings.positive is not None:
        known |= {settings.positive, f"not {settings.positive}"}
    distinct = pd.Series(cells.unique(), dtype="str")
    if (fractions := distinct[(to_numbers(distinct) % 1 > 0) & ~distinct.isin(known)]).size > 0:
        raise UnskewError(
            f'{column} holds scores such as "{fractions.iloc[0]}", not classes. Try --score {shlex.quote(column)}.'
        )
    by_folded = {normalize(name): name for name in sorted(known - set(classes)) + classes}
    predicted = map_distinct(cells, lambda cell: by_folded.get(normalize(category(cell)), category(cell)))
    unknown = [value for value in classes_of(predicted) if not known.issuperset(listed_classes(value))]
    if len(unknown) == predicted.nunique() and not (len(classes) == 1 == len(unknown)):
        pairs = ",".join(f"{value}={name}" for value, name in zip(unknown[:2], classes, strict=False))
        raise UnskewError(
            f"No value of {column} ({quoted(unknown)}) is a label ({quoted(classes)}). "
            f"Map them to the labels, as in {map_flag(column, pairs)}, or use --score if they are scores."
        )
    if unknown and len(classes) > 1:
        feedback.warn(f"{table.locate(predicted.isin(unknown))}: {column} has {quoted(unknown)}, which no label has.")
    return predicted


def _two_classes(
    labels: pd.Series, predicted: pd.Series | None, table: Table, settings: PredictionSettings
) -> tuple[pd.Series, list[str], str | None]:
    """Return the labels after applying --positive, the original classes, and the positive class if there is one."""
    probabilities = _probability_columns(table)
    classes = classes_of(labels)
    if settings.positive is None or len(classes) == 1:
        classes = sorted({*classes, *probabilities}) if set(classes) <= set(probabilities) else classes
    if len(classes) == 1:  # the other class shows only in the predictions, or in the flag
        named = [] if settings.positive is None else [match_value(settings.positive, classes) or settings.positive]
        classes = sorted({*classes, *(named if predicted is None else classes_of(predicted))})
        if named and len(classes) == 1:
            classes = sorted({*classes, *named})
    positive = apply_positive(pd.Series(classes, dtype="str"), settings.positive, table.name)[1]
    if positive is not None:
        return one_vs_rest(labels, positive) if needs_one_vs_rest(classes) else labels, classes, positive
    if len(classes) > 2:
        return labels, classes, None
    if settings.score is not None and len(classes) == 1:
        raise UnskewError(f'Every label is "{classes[0]}". Say which class the scores are for, with --positive.')
    if len(classes) == 2 and evident_positive(classes) is None:
        if settings.score is not None:
            raise unknown_positive(f"The column {settings.score} must score the positive class", classes)
        if settings.threshold is not None and probabilities:
            raise unknown_positive("--threshold applies to the probability of the positive class", classes)
    return labels, classes, default_positive(classes)


def _scores(
    table: Table, positive: str | None, classes: list[str], settings: PredictionSettings
) -> NDArray[np.float64] | None:
    if settings.score is not None:
        column = table.column(settings.score, "--score")
        if positive is None:
            raise UnskewError(
                f"--score is for one class, and the labels have {len(classes):,}: {quoted(classes)}. "
                "Name that class with --positive."
            )
        if settings.positive is None:
            feedback.note(f'Taking {column} as the score of "{positive}". --positive names another class.')
    elif normalize(settings.prediction or "prediction") == "prediction" and positive in _probability_columns(table):
        column = _probability_columns(table)[positive]
    else:
        return None
    require_filled(table, column)
    return table.numbers(column, f"Correct it, or leave such rows out with --map '{column}:{{value}}=drop'.")


def _margins(table: Table, labels: pd.Series, settings: PredictionSettings) -> NDArray[np.float64] | None:
    """Return the log odds of each row's own class, if the predictions come with every class's probability."""
    columns = _probability_columns(table)
    if normalize(settings.prediction or "prediction") != "prediction" or not set(labels.unique()) <= set(columns):
        return None
    own, rest = np.zeros(len(labels)), np.zeros(len(labels))
    for name, column in columns.items():
        probabilities, is_own = to_numbers(table.cells[column]), (labels == name).to_numpy()
        if not (probabilities >= 0).all():
            feedback.warn(f"{column} has cells that are not probabilities, so the table's scores are not used.")
            return None
        own, rest = own + probabilities * is_own, rest + probabilities * ~is_own
    tiny = np.finfo(float).tiny
    return np.log(own.clip(min=tiny)) - np.log(rest.clip(min=tiny))


def _unsaturated(scores: NDArray[np.float64], table: Table, positive: str | None) -> NDArray[np.float64]:
    """Restore the order of probabilities that round to 1, from the other classes' columns, which keep their digits."""
    others = [column for name, column in _probability_columns(table).items() if name != positive]
    rest = sum((to_numbers(table.cells[column]) for column in others), np.zeros_like(scores))
    if not others or not np.allclose(scores + rest, 1, rtol=0, atol=1e-6):
        return scores
    if (ties := np.count_nonzero((scores == 0) | (rest == 0))) > 1:
        feedback.warn(f"{ties:,} rows of {table.name} have a probability of exactly 0, so AUROC cannot rank them.")
    with np.errstate(divide="ignore"):
        return np.where(rest < 1e-3, -np.log(rest.clip(min=0)), scores)


def _thresholded(
    scores: NDArray[np.float64] | None, positive: str | None, classes: list[str], settings: PredictionSettings
) -> pd.Series:
    if scores is None or positive is None:
        raise UnskewError("--threshold needs scores. Name their column with --score.")
    if settings.threshold is None and not (scores.min() >= 0 and scores.max() <= 1):
        raise UnskewError(
            f"{settings.score} runs from {scores.min():g} to {scores.max():g}, so it is not a probability. "
            "Say where the positive class starts: --threshold 0 for logits, or --threshold 50 for percentages."
        )
    others = [name for name in classes if name != positive]
    negative = others[0] if others and not needs_one_vs_rest(classes) else f"not {positive}"
    threshold = DEFAULT_THRESHOLD if settings.threshold is None else settings.threshold
    return pd.Series(pd.array([negative, positive], dtype="str").take((scores >= threshold).astype(np.intp)))


def _units(table: Table, settings: PredictionSettings, labels: pd.Series, used: list[str]) -> pd.Series:
    spec = settings.unit or (table.find("unit") if is_from_a_run(table) else None)
    image = image_column(table, settings.image)
    lines = table.cells.index.to_series().astype(TEXT)
    row_names = table.cells[image].where(table.cells[image] != "", lines) if image else lines
    return read_units(table, spec, row_names, labels, used)


def thresholds_by_column(table: Table, columns: Sequence[str], given: Sequence[float]) -> list[float]:
    """Return the thresholds to use. One --threshold for logits or percentages does not apply to probabilities."""
    if len(given) != 1 or len(columns) < 2:
        return list(given)
    [threshold] = given
    scores = [to_numbers(table.cells[table.column(name, "--score")]) for name in columns]
    has_negatives = np.array([(values < 0).any() for values in scores])
    is_probability = ~has_negatives & np.array([not (values > 1).any() for values in scores])
    mixes_probabilities = is_probability.any() and not is_probability.all()
    mixes_percentages = threshold == 0 and has_negatives.any() and not (has_negatives | is_probability).all()
    if mixes_percentages or (mixes_probabilities and threshold not in _MIDPOINTS):
        raise UnskewError(
            f"The scores {listing(columns)} are on different scales, so --threshold {threshold:g} cannot serve them "
            "all. Give one --threshold for each --score, in the same order."
        )
    if not mixes_probabilities:
        return [threshold]
    feedback.note(
        f"The probabilities in {listing(np.array(columns)[is_probability])} keep the threshold {DEFAULT_THRESHOLD}, "
        f"and --threshold {threshold:g} applies to the other scores."
    )
    return np.where(is_probability, DEFAULT_THRESHOLD, threshold).tolist()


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
    scores = _columns_by_finding(table, settings.score, names, "--score", in_order=in_order)
    predictions = _columns_by_finding(table, settings.prediction, names, "--prediction", in_order=in_order)
    if not (scores or predictions):
        scores = {name: column for name in names if (column := table.find(PROBABILITY + name))}
        if len(scores) < len(names):
            raise UnskewError(
                f"{table.name} has no column {PROBABILITY}{next(name for name in names if name not in scores)}. "
                f"Give --score once for each finding: {listing(names, most=20)}."
            )
        # A run decides by its own thresholds, and lists the findings that it predicts.
        if "prediction" in table.cells and not settings.threshold:
            listed = table.cells["prediction"].str.split("|").explode()
            if all(table.find(PROBABILITY + name) for name in set(listed) - {""}):
                predictions = {name: f"prediction:{name}" for name in names}
                for name, column in predictions.items():
                    table = table.with_column(column, (listed == name).groupby(level=0).any().astype(str))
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


def _columns_by_finding(
    table: Table, given: list[str], names: list[str], flag: str, *, in_order: bool
) -> dict[str, str]:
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
