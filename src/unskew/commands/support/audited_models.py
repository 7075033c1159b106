"""What `audit` reads beside one model's test rows: a second model, and the validation rows."""

import pandas as pd

from unskew.data.prediction_rows import thresholds_by_column
from unskew.data.predictions import Predictions, open_predictions, read_predictions
from unskew.data.settings import ModelColumns, PredictionSettings
from unskew.data.tables import Table
from unskew.datasets.opening import generated_images
from unskew.errors import UnskewError
from unskew.feedback import current_warnings, silenced, warn


def open_audited(source: str | pd.DataFrame, settings: PredictionSettings) -> Table:
    return open_predictions(source, settings, lambda paths: generated_images(paths, "The table", settings.root))


def model_settings(table: Table, settings: ModelColumns) -> list[PredictionSettings]:
    """Return each model's settings, with a threshold that suits the scale of its scores."""
    thresholds = thresholds_by_column(table, settings.score, settings.threshold)
    return settings.model_copy(update={"threshold": thresholds}).models


def read_models(table: Table, models: list[PredictionSettings]) -> list[Predictions]:
    """Read each model's predictions for the same rows."""
    found = [read_predictions(table, models[0])]
    for settings in models[1:]:
        with silenced():  # its notes would repeat those of the first model
            rows, warnings = read_predictions(table, settings), current_warnings()
        for text in warnings:
            warn(text)
        if rows.positive != found[0].positive:
            raise UnskewError(
                f'The first model\'s scores are for "{found[0].positive}", and the second\'s for "{rows.positive}". '
                "Give two columns that score the same class, and name it with --positive."
            )
        found.append(rows)
    return found


def read_validation(table: Table, settings: PredictionSettings, test: Predictions) -> Predictions | None:
    """Read the validation rows, to compare the test rows with. A fault in them does not stop the audit."""
    if test.split is None:
        return None
    try:
        with silenced():
            return read_predictions(table, settings, "validation")
    except UnskewError as error:
        if test.external is not None and test.external.validation:
            warn(f"There are no internal results, because the validation rows cannot be evaluated. {error}")
        return None
