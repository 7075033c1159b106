"""Reading a table of any model's predictions for `audit`. Multi-label ones become one table per finding."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.attributes import check_groups, with_automatic_groups
from unskew.data.cells import TEXT, category, map_distinct, map_flag, normalize, to_numbers
from unskew.data.checks import without_leaks
from unskew.data.copies import Copies
from unskew.data.dataset import Data
from unskew.data.labels import classes_of, default_positive, evident_positive, unknown_positive, words_of
from unskew.data.multi_label import MASKED, finding_labels, for_finding
from unskew.data.predictions import Predictions
from unskew.data.settings import DEFAULT_THRESHOLD, USER_MIN_GROUP, ModelColumns, PredictionSettings
from unskew.data.splitting import external_site
from unskew.errors import UnskewError, listing, quoted
from unskew.io.annotations import one_row_per_image
from unskew.io.findings import is_multi_label, read_finding, read_findings
from unskew.io.labels import (
    SCORE_WORDS,
    Labels,
    class_named_in,
    listed_classes,
    names_in,
    needs_one_vs_rest,
    one_vs_rest,
    read_labels,
    require_labels,
    scored_class,
    split_at_positive,
)
from unskew.io.listing import IMAGE_ROOT, Generated, TablePaths, table_images
from unskew.io.rows import PROBABILITY, is_from_a_run, read_rows
from unskew.io.shaping import filter_and_recode, list_counts, match_value, require_filled
from unskew.io.tables import Table, read_table
from unskew.results import ExternalSite

_LINE = "line"  # the column of `Data.rows` that leads back to the table
_MIDPOINTS = (0, 50)  # of logits and of percentages
_MAX_CLASHING_SHARE = 0.05  # of the names in several splits; so few clashes are taken for labelling errors
_IMAGE_NAME = re.compile(r"(?:image|img|file)[\W_]*(?:id|index|name|path)?|sopinstanceuid", re.I)


def open_predictions(source: str | Path | pd.DataFrame, settings: PredictionSettings, generated: Generated) -> Table:
    """Read a table, apply --where and --map, and measure the image properties that the flags name."""
    return filter_and_recode(
        read_table(source), settings, lambda rows: table_images(rows, settings, default_root(source), generated)
    )


@dataclass(frozen=True)
class AuditedTable:
    """A table of predictions, with one row per image: its `data`, and the cells of the same rows."""

    data: Data
    table: Table
    classes: list[str]  # before --positive merged any, and with those that only the model's outputs show
    external: ExternalSite | None


def read_audited(table: Table, settings: ModelColumns) -> AuditedTable:
    """Read the rows as `train` does: merge those of one image, and leave out those that an earlier split has seen."""
    labels = read_findings(table, settings) if is_multi_label(table, settings) else _read_labels(table, settings)
    column = _image_column(table, settings.image)
    lines = table.cells.index.to_series().astype(TEXT)
    names = table.cells[column].where(table.cells[column] != "", lines) if column else lines
    data = read_rows(table, settings, labels, TablePaths(names, Path(), column), for_audit=True)
    data = replace(data, rows=data.rows.assign(**{_LINE: table.cells.index}))
    data = replace(data, has_own_test=_has_test_rows(table, data.rows["split"], settings))
    if labels.column:  # before merging, which would take a blank for a conflicting label
        require_labels(table.keep(_evaluated(data, "test")), labels.column)
    if column and not is_from_a_run(table) and not names.is_unique:
        data = one_row_per_image(data, _image_ids(data, table, settings))
    data = _without_leaks(data)
    external = external_site(data.rows["split"], data.attributes, data.others, settings.split)

    # Nothing is trained, so the test rows may decide the groups. A run has already pooled its predictions' values.
    is_pooled = is_from_a_run(table) and _probability_columns(table)
    min_group = 1 if is_pooled else settings.min_group or USER_MIN_GROUP
    data = with_automatic_groups(data, min_group, deciding=_evaluated(data, "test"))
    return AuditedTable(data, table.keep(table.cells.index.isin(data.rows[_LINE])), labels.classes, external)


def read_predictions(audited: AuditedTable, settings: PredictionSettings, split: str = "test") -> Predictions:
    """Read one model's predictions or scores. If the table has splits, only the rows of `split` are evaluated."""
    data, classes = audited.data, audited.classes
    evaluated = _evaluated(data, split)
    if not evaluated.any():
        raise UnskewError(f"{audited.table.name} has no {split} rows.")
    rows = data if evaluated.all() else data.take(np.flatnonzero(evaluated))
    table = audited.table.keep(evaluated)
    labels, units = rows.rows["label"], rows.rows["unit"]
    if data.label_column:
        require_labels(table, data.label_column)
    check_groups(labels, rows.attributes)

    positive = data.positive or (default_positive(classes) if len(classes) <= 2 else None)
    is_one_vs_rest = positive is not None and needs_one_vs_rest(classes)
    column = _prediction_column(table, settings)
    predicted = _predicted_classes(table, column, classes, data.positive) if column else None
    scores = _scores(table, positive, settings)
    if predicted is None or settings.threshold is not None:
        predicted = _thresholded(scores, positive, classes, settings)
    elif positive is not None and is_one_vs_rest:
        predicted = one_vs_rest(predicted, positive)
    ranking = None if scores is None else _unsaturated(scores, table, positive)

    known = set(classes_of(data.rows["label"]))
    if known <= set(_probability_columns(table)) and not is_one_vs_rest:
        known |= set(_probability_columns(table))
    is_training = (data.rows["split"] == "train") & (data.rows["label"] != "") & ~evaluated
    train = data.take(np.flatnonzero(is_training))
    return Predictions(
        classes=sorted(known),
        labels=labels,
        predictions=predicted.reset_index(drop=True),
        scores=_margins(table, labels, settings) if positive is None else ranking,
        positive=positive,
        attributes=rows.attributes,
        units=units if (units != "").any() else None,
        split=split if data.has_own_test else None,
        train_labels=train.rows["label"] if len(train) else None,
        train_attributes=train.attributes if len(train) else None,
        external=audited.external,
        probabilities=scores if scores is not None and scores.min() >= 0 and scores.max() <= 1 else None,
        numbers=rows.numbers,
        class_scores=_class_scores(table, settings),
        positive_is_arbitrary=positive is not None and not (data.positive or evident_positive(classes)),
    )


def default_root(source: str | Path | pd.DataFrame) -> Path:
    """Return the folder where a table's paths start. For a run's predictions.csv, the splits.csv beside it says."""
    path = Path() if isinstance(source, pd.DataFrame) else Path(source).expanduser()
    splits = path.parent / "splits.csv"
    if path.name == "predictions.csv" and splits.is_file() and IMAGE_ROOT in (cells := read_table(splits).cells):
        return path.parent / cells[IMAGE_ROOT].iloc[0]
    return path.parent


def _image_column(table: Table, image: str | None) -> str | None:
    """Return the column that identifies each row's image: that of --image, `path`, or one named like `image_id`."""
    by_name = (name for name in table.cells.columns if _IMAGE_NAME.fullmatch(name))
    return table.find(image or "path") or next(by_name, None)


def _image_ids(data: Data, table: Table, settings: ModelColumns) -> pd.Series:
    """Number the images. Rows are of one image if they have the same name, split, attributes and predictions."""
    keys = [data.rows["path"], data.rows["split"], *(values for _, values in data.attributes.items())]
    images = data.rows.groupby(keys).ngroup()
    named = [table.find(name) for name in [*settings.score, *settings.prediction] or ["prediction"]]
    outputs = table.cells[list({*filter(None, named), *_probability_columns(table).values()})]
    differs = (outputs.groupby(images.to_numpy()).transform("nunique") > 1).any(axis=1)
    if differs.any() and settings.multi_label:
        raise UnskewError(
            f'{table.locate(differs)}: the image "{data.rows["path"][differs.argmax()]}" has several rows with '
            "different predictions. Give each finding's scores a column, or name the column of image ids with --image."
        )
    return images.index.to_series() if differs.any() else images


def _without_leaks(data: Data) -> Data:
    """Leave out the rows whose unit or image is in an earlier split. An image is known only by its name."""
    names = data.rows["path"]
    keys = names if _names_span_splits(data) else data.rows["split"] + " " + names
    keyed = replace(data, rows=data.rows.assign(path=keys, name=names), copies=Copies.none(len(data)))
    kept = without_leaks(keyed, has_folds=False)
    return replace(kept, rows=kept.rows.assign(path=kept.rows["name"]).drop(columns="name"))


def _names_span_splits(data: Data) -> bool:
    """Return whether a name means one image in every split. If each split numbers its own, their labels will clash."""
    names = data.rows["path"]
    is_shared = data.rows["split"].groupby(names).transform("nunique") > 1
    facts = pd.concat([data.rows["label"], data.attributes], axis=1)[is_shared & (data.rows["label"] != "")]
    clashes = (facts.groupby(names).nunique() > 1).any(axis="columns")
    return clashes.sum() <= _MAX_CLASHING_SHARE * len(clashes)


def _evaluated(data: Data, split: str) -> NDArray[np.bool_]:
    """Return a mask of a split's rows, or of all rows if the table has no test split."""
    return (data.rows["split"] == split).to_numpy() | (not data.has_own_test)


def _read_labels(table: Table, settings: ModelColumns) -> Labels:
    """Read the labels. The positive class is that of --positive, or else the one that the scores are for."""
    column = table.column(settings.label_column, "--label")
    written = classes_of(table.values(column))
    positive = _named_positive(table, written, settings)
    labels = read_labels(table, column, positive, _other_classes(table, written, positive, settings))
    classes = labels.classes
    if positive is not None:
        return labels
    if not settings.score:
        if settings.threshold and _probability_columns(table) and len(classes) == 2 and not evident_positive(classes):
            raise unknown_positive("--threshold applies to the probability of the positive class", classes)
        return labels
    if len(classes) == 1:
        raise UnskewError(f'Every label is "{classes[0]}". Say which class the scores are for, with --positive.')
    if len(classes) > 2:
        raise UnskewError(
            f"--score is for one class, and the labels have {len(classes):,}: {quoted(classes)}. "
            "Name that class with --positive."
        )
    if (positive := evident_positive(classes)) is None and classes:
        raise unknown_positive(f"The column {settings.score[0]} must score the positive class", classes)
    for score in settings.score:
        feedback.note(f'Taking {score} as the score of "{positive}". --positive names another class.')
    return replace(labels, positive=positive)


def _named_positive(table: Table, labels: list[str], settings: ModelColumns) -> str | None:
    """Return --positive, or else the class that the scores are named after. They must not contradict each other."""
    classes = [name for name in names_in(labels) if "?" not in name]  # `mass?` is no rival to `mass`
    probabilities = _probability_columns(table)
    class_of = {column: name for name, column in probabilities.items()}
    columns = [table.column(score, "--score") for score in settings.score]
    owners = {column: class_of.get(column) or scored_class(column, classes) for column in columns}
    if settings.positive is not None:
        positive = match_value(settings.positive, {*classes, *probabilities})
        for column in (column for column, owner in owners.items() if owner and positive and owner != positive):
            raise UnskewError(
                f'{column} is the score of "{owners[column]}", and --positive names "{settings.positive}". '
                "Change one, or rename the column."
            )
        return settings.positive
    if not any(owners.values()):
        return None
    positive, *others = {owner or evident_positive(labels) for owner in owners.values()}
    if others:
        raise UnskewError(
            f"The names of {listing(columns)} do not show that they score the same class. "
            "Give two columns that do, and name the class with --positive."
        )
    feedback.note(f'Taking {listing(owners)} as the score of "{positive}", which it is named after.')
    return positive


def _other_classes(table: Table, labels: list[str], positive: str | None, settings: ModelColumns) -> list[str]:
    """Return the classes that only the probability columns show or, beside a single label, the predictions or flag."""
    probabilities = list(_probability_columns(table))
    if len(probabilities) > 1 and set(labels) <= set(probabilities) and (positive is None or len(labels) == 1):
        return probabilities
    if len(labels) != 1:
        return []
    column = _prediction_column(table, settings.models[0])
    predicted = pd.Series(classes_of(table.values(column)) if column else [], dtype=TEXT)
    others = [name for name in predicted[~(to_numbers(predicted) % 1 > 0)] if match_value(name, labels) is None]
    if len(others) == len(predicted) > 1:  # the predictions name the classes in another way
        return []
    is_new = positive and not others and match_value(positive, names_in(labels)) is None
    return [category(positive)] if positive and is_new else others


def _has_test_rows(table: Table, splits: pd.Series, settings: ModelColumns) -> bool:
    """Return whether there are test rows. Rows of other splits alone are evaluated only if --where has chosen them."""
    if count := int((splits == "test").sum()):
        feedback.note(f"{table.name} has splits, so its {count:,} test rows (of {len(table):,}) are evaluated.")
        return True
    if (splits == "").all():
        return False
    name = table.parse(settings.split or "split", "--split")[0]
    if any(normalize(condition.partition("=")[0]) == normalize(name) for condition in settings.where):
        return False
    example = shlex.quote(f"{name}={table.cells[table.column(name, '--split')].max()}")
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


def _predicted_classes(table: Table, column: str, classes: list[str], positive: str | None) -> pd.Series:
    """Return the predictions, with the same spelling as the labels."""
    cells = table.cells[column]
    require_filled(table, column)
    known = {*classes, *_probability_columns(table), *names_in(classes), *([f"not {positive}"] if positive else [])}
    distinct = pd.Series(cells.unique(), dtype="str")
    if (fractions := distinct[(to_numbers(distinct) % 1 > 0) & ~distinct.isin(known)]).size > 0:
        raise UnskewError(
            f'{column} holds scores such as "{fractions.iloc[0]}", not classes. Try --score {shlex.quote(column)}.'
        )
    by_folded = {normalize(name): name for name in sorted(known - set(classes)) + classes}
    predicted = map_distinct(cells, lambda cell: by_folded.get(normalize(category(cell)), category(cell)))
    predicted = split_at_positive(predicted, column, positive, classes)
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


def _scores(table: Table, positive: str | None, settings: PredictionSettings) -> NDArray[np.float64] | None:
    if settings.score is not None:
        column = table.column(settings.score, "--score")
    elif normalize(settings.prediction or "prediction") == "prediction" and positive in _probability_columns(table):
        column = _probability_columns(table)[positive]
    else:
        return None
    require_filled(table, column)
    return table.numbers(column, f"Correct it, or leave such rows out with --map '{column}:{{value}}=drop'.")


def _class_scores(table: Table, settings: PredictionSettings) -> dict[str, NDArray[np.float64]]:
    """Return each class's probabilities, if they go with the predictions and none is missing."""
    scores = {name: to_numbers(table.cells[column]) for name, column in _probability_columns(table).items()}
    are_the_models = normalize(settings.prediction or "prediction") == "prediction"
    return scores if are_the_models and all((values >= 0).all() for values in scores.values()) else {}


def _margins(table: Table, labels: pd.Series, settings: PredictionSettings) -> NDArray[np.float64] | None:
    """Return the log odds of each row's own class, if the predictions come with every class's probability."""
    columns = _probability_columns(table)
    if normalize(settings.prediction or "prediction") != "prediction" or not set(labels.unique()) <= set(columns):
        return None
    of_label, rest = np.zeros(len(labels)), np.zeros(len(labels))
    for name, column in columns.items():
        probabilities, is_label = to_numbers(table.cells[column]), (labels == name).to_numpy()
        if not (probabilities >= 0).all():
            feedback.warn(f"{column} has cells that are not probabilities, so the table's scores are not used.")
            return None
        of_label, rest = of_label + probabilities * is_label, rest + probabilities * ~is_label
    tiny = np.finfo(float).tiny
    return np.log(of_label.clip(min=tiny)) - np.log(rest.clip(min=tiny))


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


def finding_tables(table: Table, settings: ModelColumns) -> Iterator[tuple[str, AuditedTable, PredictionSettings]]:
    """Yield each finding's name, its rows as a problem of two classes, and the settings that read its predictions."""
    audited = read_audited(table, settings)
    table, names = audited.table, audited.data.classes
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
        threshold = thresholds[index % len(thresholds)] if thresholds else None
        score, prediction = scores.get(name), predictions.get(name)
        is_known = (audited.data.findings[name] != MASKED).to_numpy()
        if not is_known.any():
            raise UnskewError(f"{table.name} has no known label for {name}. Leave that finding out.")
        unused = set(_probability_columns(table).values()) - {score, prediction}
        known = replace(table, cells=table.cells.drop(columns=list(unused))).keep(is_known)
        if prediction is not None:
            require_filled(known, prediction)
            predicted = read_finding(known, prediction, settings.positive)
            known = known.with_column(prediction, finding_labels(predicted, name))
        data = for_finding(audited.data, name).take(np.flatnonzero(is_known))
        model = PredictionSettings(score=score, prediction=prediction, threshold=threshold)
        yield name, AuditedTable(data, known, sorted([name, f"not {name}"]), audited.external), model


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
        feedback.note(f"Pairing {flag} with the findings in order: {listing(pairs)}.")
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
