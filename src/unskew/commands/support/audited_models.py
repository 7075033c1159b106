"""What `audit` reads beside one model's test rows: a second model, and the validation rows of an external test."""

import pandas as pd

from unskew.data.predictions import Predictions, read_predictions
from unskew.data.settings import PredictionSettings
from unskew.datasets.opening import generated_images
from unskew.errors import UnskewError
from unskew.feedback import current_warnings, hushed, warn


def read_models(source: str | pd.DataFrame, models: list[PredictionSettings]) -> list[Predictions]:
    """Read each model's predictions for the same rows."""
    found = [_read(source, models[0])]
    for settings in models[1:]:
        with hushed():  # its notes would repeat those of the first model
            rows, warnings = _read(source, settings), current_warnings()
        for text in warnings:
            warn(text)
        if rows.positive != found[0].positive:
            raise UnskewError(
                f'The first model\'s scores are for "{found[0].positive}", and the second\'s for "{rows.positive}". '
                "Give two columns that score the same class, and name it with --positive."
            )
        found.append(rows)
    return found


def read_validation(source: str | pd.DataFrame, settings: PredictionSettings, test: Predictions) -> Predictions | None:
    """Read the validation rows to show beside an external test site. A fault in them does not stop the audit."""
    if test.external is None or not test.external.validation:
        return None
    try:
        with hushed():
            return _read(source, settings, "validation")
    except UnskewError as error:
        warn(f"There are no internal results, because the validation rows cannot be evaluated. {error}")
        return None


def _read(source: str | pd.DataFrame, settings: PredictionSettings, split: str = "test") -> Predictions:
    return read_predictions(source, settings, split, lambda paths: generated_images(paths, "The table", settings.root))
