"""Which of a table's columns describe a set of its rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from unskew.data.findings import as_attribute

_FALSE_ALARMS = 0.01
_WEAKEST = 0.3  # the correlation between holding the value and being in the set


@dataclass(frozen=True)
class Match:
    """A column's value, and the share of rows that hold it inside the set and outside it."""

    column: str
    value: str
    inside: float
    outside: float


def matching_columns(columns: pd.DataFrame, members: NDArray[np.bool_]) -> list[Match]:
    """For each column that goes with `members` beyond chance, the value that does so most. The strongest come first."""
    found = []
    for name, cells in columns.items() if 0 < members.sum() < len(members) else []:
        codes, values = pd.factorize(as_attribute(cells)[0])
        share = np.bincount(codes) / len(codes)
        inside, outside = (np.bincount(codes, side) / side.sum() for side in (members, ~members))
        correlation = (inside - outside) * members.std() / np.sqrt(share * (1 - share)).clip(min=1e-9)
        best = int(correlation.argmax())
        chance = chdtrc(1, len(codes) * correlation[best] ** 2) * len(values) * columns.shape[1]
        if correlation[best] >= _WEAKEST and inside[best] * members.sum() >= 5 and chance < _FALSE_ALARMS:
            found.append((correlation[best], Match(str(name), values[best], inside[best], outside[best])))
    return [match for _, match in sorted(found, key=lambda pair: -pair[0])]
