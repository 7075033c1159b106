"""Multi-label data, in which each row is positive, negative or masked for each of several findings."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unskew import feedback
from unskew.data.cells import TEXT
from unskew.data.dataset import FOLD, Data
from unskew.errors import UnskewError, listing

POSITIVE, NEGATIVE, MASKED = 1, 0, -1


def rarest_finding(findings: pd.DataFrame) -> pd.Series:
    """Return each row's rarest positive finding. Splits that are stratified by it get their share of every finding."""
    positive = findings == POSITIVE
    positive = positive[sorted(positive.columns, key=lambda name: (positive[name].sum(), name))]
    return positive.idxmax(axis=1).where(positive.any(axis=1), "no finding").astype(TEXT)


def finding_labels(values: pd.Series, name: str) -> pd.Series:
    """Return the two classes of one finding, `name` and `not name`. Masked rows must be left out by the caller."""
    return pd.Series(np.where(values == POSITIVE, name, f"not {name}"), index=values.index, dtype=TEXT)


def for_finding(dataset: Data, name: str) -> Data:
    """Return one finding as a data set of two classes. Its masked rows keep their indices, but are in no split."""
    values = dataset.findings[name]
    rows = dataset.rows.assign(
        label=finding_labels(values, name), split=dataset.rows["split"].mask(values == MASKED, "masked")
    )
    others = dataset.others.drop(columns=list(dataset.finding_sources), errors="ignore")
    return replace(
        dataset, rows=rows, others=others, positive=name, class_order=[], findings=pd.DataFrame(index=rows.index)
    )


def with_usable_findings(dataset: Data, *, named: bool) -> Data:
    """Drop the findings that the splits cannot train and test, or raise an error if the user `named` them."""
    problems = {name: problem for name in dataset.findings.columns if (problem := _problem(dataset, name))}
    described = listing((f'"{name}" has {problem}' for name, problem in problems.items()), 8, "; ")
    if problems and (named or len(problems) == dataset.findings.shape[1]):
        remedy = "give fewer --folds" if FOLD in dataset.rows else "try --folds 3"
        raise UnskewError(f"In {dataset.name}, {described}. Leave such findings out, add rows, or {remedy}.")
    if problems:
        feedback.warn(f"Some findings have too few rows, and are left out: {described}.")
    return replace(dataset, findings=dataset.findings.drop(columns=list(problems)))


def _problem(dataset: Data, name: str) -> str | None:
    values, splits = dataset.findings[name], dataset.rows["split"]
    parts = {f"the {split} split": splits == split for split in ("train", "validation")}
    if FOLD in dataset.rows:
        folds = dataset.rows[FOLD]
        parts = {f"fold {fold}": folds == fold for fold in sorted(set(folds) - {""})}
    for part, rows in parts.items():
        for kind, value in (("positive", POSITIVE), ("negative", NEGATIVE)):
            if not (values[rows] == value).any():
                return f"no {kind} row in {part}"
    test = values[splits == "test"]
    return "no label in the test split" if len(test) and (test == MASKED).all() else None
