"""How strongly an outcome, such as an error, is concentrated in a part of the rows."""

import numpy as np
from scipy.special import xlogy

from unskew.metrics.intervals import Floats

MIN_ERRORS = 3


def contrast(errors: np.ndarray, rows: np.ndarray | int, all_errors: int, all_rows: int) -> Floats:
    """Return a likelihood-ratio z-score for each part, which is 0 unless its error rate exceeds that of the rest."""
    others, inside, outside = all_errors - errors, np.maximum(rows, 1), np.maximum(all_rows - rows, 1)
    gain = _log_likelihood(errors, inside) + _log_likelihood(others, outside) - _log_likelihood(all_errors, all_rows)
    gain[(errors / inside <= others / outside) | (errors < MIN_ERRORS)] = 0
    return np.sqrt(2 * gain.clip(min=0))


def _log_likelihood(errors: np.ndarray | int, rows: np.ndarray | int) -> Floats:
    return xlogy(errors, errors / rows) + xlogy(rows - errors, 1 - errors / rows)
