"""The sentences of `reproduce`."""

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
    shows = "No figure that ran has a published one beside it."
    if results.scale == "smoke":
        shows = "It shows only that those runs work here."
    elif gaps:
        near = sum(gap >= -NEAR for gap in gaps)
        shows = (
            f"{near:,} of {count(len(gaps), 'figure')} came within {points(NEAR)} of the published one, or above it."
        )
    advice = {
        "smoke": "At this scale the figures mean nothing: give --scale cpu or paper for real ones.",
        "cpu": "Read the departures before you compare figures: a smaller run can test a ranking, but seldom a value.",
        "paper": "Add seeds with --resume and --seeds, to see how much of a difference is chance.",
    }
    return [ran, shows, advice[results.scale]]
