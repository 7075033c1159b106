"""Finding the columns of a table that distinguish a set of its rows from the rest."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from unskew.data.findings import as_attribute
from unskew.results import ColumnMatch

_FALSE_ALARM_RATE = 0.01
_MIN_CORRELATION = 0.3  # between having the value and being in the set


def matching_columns(columns: pd.DataFrame, members: NDArray[np.bool_]) -> list[ColumnMatch]:
    """Return each column's value that is most correlated with `members`, if significant. The strongest is first."""
    found = []
    for name, cells in columns.items() if 0 < members.sum() < len(members) else []:
        codes, values = pd.factorize(as_attribute(cells)[0])
        share = np.bincount(codes) / len(codes)
        inside, outside = (np.bincount(codes, side) / side.sum() for side in (members, ~members))
        correlation = (inside - outside) * members.std() / np.sqrt(share * (1 - share)).clip(min=1e-9)
        best = int(correlation.argmax())
        p_value = chdtrc(1, len(codes) * correlation[best] ** 2) * len(values) * columns.shape[1]
        if correlation[best] >= _MIN_CORRELATION and inside[best] * members.sum() >= 5 and p_value < _FALSE_ALARM_RATE:
            match = ColumnMatch(column=str(name), value=values[best], inside=inside[best], outside=outside[best])
            found.append((correlation[best], match))
    return [match for _, match in sorted(found, key=lambda pair: -pair[0])]
