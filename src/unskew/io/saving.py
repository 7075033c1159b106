"""Converting a dataset to a table that can be opened again."""

import pandas as pd

from unskew.data.cells import normalize
from unskew.data.dataset import FOLD, Data
from unskew.io.attributes import INFERRED_AS, NUMBER, safe_name
from unskew.io.features import FEATURE_INDEX, FEATURE_ROW, FEATURE_ROW_COUNT
from unskew.io.findings import finding_columns
from unskew.io.listing import IMAGE_ROOT
from unskew.metrics.groups import MISSING


def attribute_columns(dataset: Data) -> pd.DataFrame:
    """Return the attributes under headers that do not clash with a run's standard columns, and their numbers.

    The column of a partly annotated attribute holds only its answers, and another holds the inferred values.
    """
    numbers = {NUMBER + name: values for name, values in dataset.numbers.items()}
    answers = {str(name): cells.replace(MISSING, "") for name, cells in dataset.answers.items()}
    inferred = {
        INFERRED_AS + safe_name(each.attribute): dataset.attributes[each.attribute] for each in dataset.inferred
    }
    return dataset.attributes.assign(**answers).rename(columns=safe_name).assign(**numbers, **inferred)


def row_columns(dataset: Data) -> pd.DataFrame:
    """Return the columns that a run's tables begin with. Multi-label data has one label column per finding."""
    labels = finding_columns(dataset.findings) if dataset.is_multi_label else dataset.rows["label"]
    return pd.concat([dataset.rows.filter(["path", "split", FOLD, "unit"]), labels], axis=1)


def splits_frame(dataset: Data) -> pd.DataFrame:
    """Return the table for a run's splits.csv, which is valid DATA with or without the run's flags."""
    frame = pd.concat([row_columns(dataset), attribute_columns(dataset)], axis=1)
    if dataset.feature_rows is not None:
        frame[FEATURE_ROW] = dataset.feature_rows.index
        frame[FEATURE_ROW_COUNT] = len(dataset.feature_rows.matrix)
        if dataset.feature_rows.row_names is not None:
            frame[FEATURE_INDEX] = dataset.feature_rows.row_names[dataset.feature_rows.index]
    taken = {normalize(name) for name in frame.columns} | {IMAGE_ROOT}
    for name in dataset.others.columns:
        header = name
        while normalize(header) in taken:
            header = f"original:{header}"
        taken.add(normalize(header))
        frame[header] = dataset.others[name]
    frame[IMAGE_ROOT] = "" if dataset.root is None else dataset.root.absolute().as_posix()
    return frame
