"""Scoring, flagging and ranking the candidates of a scan (after Drenkow et al. 2025, G-AUDIT)."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.properties import IMAGE_COLUMNS, is_measured
from unskew.explanations.association import FoldedRows, association
from unskew.explanations.candidates import EncodedColumn, determines_label
from unskew.explanations.detectability import Matrix, detectability
from unskew.metrics.intervals import ALPHA
from unskew.results import ShortcutCandidate

# An image property is detectable by definition, and is often the effect of a column, which is the better attribute.
_PROPERTY_WEIGHT = 0.8
_TARGETS_AT_ONCE = 256  # this bounds the memory that a wide table needs


def rank_columns(
    cells: pd.DataFrame, columns: Mapping[str, EncodedColumn], features: Matrix, rows: FoldedRows
) -> list[ShortcutCandidate]:
    """Return the flagged candidates and then the others, each with the highest risk first.

    A flag needs both tests to pass with Bonferroni's correction, so the chance of any false flag is at most `ALPHA`.
    """
    visible = (score for targets in _batches(columns) for score in detectability(features, targets, rows))
    candidates = []
    for (name, column), seen in zip(columns.items(), visible, strict=True):
        related = association(column.codes, rows)
        related_p, seen_p = (min(1, score.p_value * len(columns)) if score else 1 for score in (related, seen))
        determines = related_p <= ALPHA and determines_label(cells[name], column, rows.labels)
        candidates.append(
            ShortcutCandidate(
                name=name,
                association=related.value,
                detectability=seen.value if seen else None,
                # A table's column that determines the label may be the label's source. A file's property cannot be.
                flagged=is_measured(name) if determines else max(related_p, seen_p) <= ALPHA,
                association_p_value=related_p,
                detectability_p_value=seen_p if seen else None,
                determines_label=determines,
            )
        )
    return sorted(candidates, key=lambda one: (not one.flagged, -round(_risk(one), 6), -round(one.association, 6)))


def _risk(candidate: ShortcutCandidate) -> float:
    """Multiply the two AUROCs' gains over chance, each scaled to run from 0 to 1."""
    seen = 1 if candidate.determines_label else candidate.detectability or 0
    weight = _PROPERTY_WEIGHT if candidate.name in IMAGE_COLUMNS and not candidate.determines_label else 1
    return weight * max(0, 2 * candidate.association - 1) * max(0, 2 * seen - 1)


def _batches(columns: Mapping[str, EncodedColumn]) -> Iterator[list[NDArray[np.bool_]]]:
    batch = []
    for column in columns.values():
        batch.append(column.targets())
        if sum(targets.shape[1] for targets in batch) >= _TARGETS_AT_ONCE:
            yield batch
            batch = []
    yield batch
