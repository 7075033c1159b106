"""The summary of `reproduce`."""

from unskew.reports.wording import count, points
from unskew.results import Reproduction

NEAR = 0.015


def sentences(results: Reproduction) -> list[str]:
    filled = [row for row in results.rows if row.ours is not None]
    changes = f"with {count(len(results.departures), 'departure')}" if results.departures else "with no departure"
    rows = f"{len(filled):,} of {count(len(results.rows), 'row')}"
    ran = f"The recipe {results.recipe} ran at {results.scale} scale, {changes}, and filled {rows}."
    of_models = [row for row in filled if row.metric != "prevalence"]
    gaps = [row.ours - row.published for row in of_models if row.ours is not None and row.published is not None]
    shows = "None of the results has a published value to compare with."
    if results.scale == "smoke":
        shows = "It shows only that those runs work here."
    elif gaps:
        near = sum(gap >= -NEAR for gap in gaps)
        shows = (
            f"{near:,} of {count(len(gaps), 'result')} came within {points(NEAR)} of the published one, or above it."
        )
    advice = {
        "smoke": "At this scale the results mean nothing: use --scale cpu or paper for real ones.",
        "cpu": "Read the departures first: a smaller run can check how methods rank, but rarely their exact results.",
        "paper": "Add seeds with --resume and --seeds, to see how much of a difference is chance.",
    }
    return [ran, shows, advice[results.scale]]
