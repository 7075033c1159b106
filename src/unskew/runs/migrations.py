"""What the runs of earlier releases lack. Their records need no change, because every newer field has a default."""

from typing import Any

from unskew.feedback import warn
from unskew.options import Options
from unskew.runs.record import Record, SupervisedRecord


def stored_settings(record: Record, given: Options, filled_in: Options) -> dict[str, Any]:
    """Return a stored run's settings, with those that are newer than it, to compare with the `given` ones.

    A newer setting had its default in that run. Unless the user now gives it, that is the value in `filled_in`.
    """
    fields = type(given).model_fields
    defaults = {name: fields[name].default for name in given.model_fields_set if not fields[name].is_required()}
    return filled_in.model_dump(mode="json") | defaults | record.settings


def warn_of_missing_baseline(record: Record, method: str) -> None:
    """The first release stored only the recommended `method`'s model."""
    if isinstance(record, SupervisedRecord) and record.baseline is None and record.errors_of != method:
        warn(
            f"This run was made before unskew stored the baseline, so {method} is shown without {record.errors_of}. "
            "Run compare again to see both."
        )
