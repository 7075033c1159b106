"""Recognising a test set that comes from an external site."""

import re

import pandas as pd

from unskew.data.tables import normalize
from unskew.metrics.groups import MISSING
from unskew.results import ExternalSite

SITE_COLUMN = re.compile(r"(site|hospital|cent(er|re)|institution|clinic)s?[ _-]?(id|name)?")
SPLIT_COLUMN = re.compile(r"(.*[ _:-])?(split|partition|fold|subset|set)s?[ _-]?(id|name|\d+)?")


def external_site(
    splits: pd.Series, attributes: pd.DataFrame, others: pd.DataFrame, split_flag: str | None
) -> ExternalSite | None:
    """Return the first column in which every test row has a value that training lacks, or None if there is none.

    The candidates are the column of a `--split` rule (unless it only numbers the splits), columns that are named like
    a site, and the attributes. A table without training rows is compared with its validation rows.
    """
    columns = {str(name): values for frame in (others, attributes) for name, values in frame.items()}
    ruled = [name for name in columns if normalize(split_flag or "").startswith(f"{normalize(name)}:")]
    candidates = [name for name in ruled if not SPLIT_COLUMN.fullmatch(normalize(name))]
    candidates += [name for name in columns if SITE_COLUMN.fullmatch(normalize(name))]
    for name in dict.fromkeys([*candidates, *attributes.columns]):
        train, validation, test = (
            {value or MISSING for value in columns[name][splits == split].unique()}
            for split in ("train", "validation", "test")
        )
        known = train or validation
        if test and known - {MISSING} and not test & (known | {MISSING}):
            return ExternalSite(column=name, train=sorted(train), validation=sorted(validation), test=sorted(test))
    return None
