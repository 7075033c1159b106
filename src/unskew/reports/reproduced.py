"""Formatting of a reproduction's rows, for the page and the terminal."""

from collections.abc import Sequence

from unskew.reports.wording import UNDEFINED, count, joined, percent, span
from unskew.results import ReproducedRow

METRIC_NAMES = {"worst_group_accuracy": "worst-group accuracy", "auroc": "AUROC"}


def by_table(rows: Sequence[ReproducedRow]) -> dict[str, list[ReproducedRow]]:
    """Group the rows by table title, with one table per data set."""
    grouped: dict[tuple[str, str], list[ReproducedRow]] = {}
    for row in rows:
        grouped.setdefault((row.table, row.dataset), []).append(row)
    return {f"{table}: {', '.join([data, *_shared(own)])}": own for (table, data), own in grouped.items()}


def row_name(row: ReproducedRow, rows: Sequence[ReproducedRow]) -> str:
    """Return the method's name, plus whatever else distinguishes the row within its table."""
    shared = _shared(rows)
    return ", ".join([row.method, *(part for part in _parts(row) if part not in shared)])


def ours(row: ReproducedRow) -> tuple[str, str]:
    """Return our result, and either the standard deviation over seeds or a single seed's interval."""
    if row.ours is None:
        return UNDEFINED, ""
    if row.spread is not None:
        return percent(row.ours), f"± {row.spread * 100:.1f}"
    interval = row.seeds[0].interval
    return percent(row.ours), f"({span(interval)})" if interval else f"(n = {row.n:,})"


def published(row: ReproducedRow) -> str:
    return percent(row.published)


def measured_on(rows: Sequence[ReproducedRow]) -> str:
    if not (ran := [row for row in rows if row.seeds]):
        return "Not run."
    seeds = sorted({seed.seed for row in ran for seed in row.seeds})
    sizes = joined((f"{n:,}" for n in dict.fromkeys(row.n for row in ran)), "or")
    if len(seeds) == 1:
        return f"Seed {seeds[0]}, on {sizes} test images. Brackets hold a 95% interval, or a count."
    fewest = min(len(row.seeds) for row in ran)
    some = f"{fewest} to " * (fewest < len(seeds)) + count(len(seeds), "seed")
    return f"The mean and standard deviation of {some}, on {sizes} test images."


def _parts(row: ReproducedRow) -> list[str]:
    return [*filter(None, row.condition.split(", ")), METRIC_NAMES.get(row.metric, row.metric)]


def _shared(rows: Sequence[ReproducedRow]) -> list[str]:
    return [part for part in _parts(rows[0]) if all(part in _parts(row) for row in rows)]
