"""The results of `inspect` and `scan`."""

from itertools import islice

from unskew.cli.terminal import plain
from unskew.cli.views.tables import MAX_ROWS, View, text_table
from unskew.reports.sentences.scan import NOT_SEARCHED, auroc, finding
from unskew.reports.wording import (
    count,
    percent,
)
from unskew.results import (
    AttributeStrength,
    Inspection,
    Scan,
)

SHOWN_PAIRS = 5


def inspection_view(found: Inspection) -> View:
    splits = found.splits
    columns = ["Group", *(f"{name.capitalize()} ({split.n:,})" for name, split in splits.items())]
    by_group = zip(*(split.groups for split in splits.values()), strict=True)
    yield text_table(
        "Group sizes", columns, ([groups[0].name, *(f"{group.n:,}" for group in groups)] for groups in by_group)
    )
    if found.positive is not None:
        yield plain(f"The positive class is “{found.positive}”. --positive names another.\n")
    figures = ["Accuracy", "Largest class", "Class-balanced", "Cramér's V"]
    if found.attributes:
        title = f"Predicting the label from one attribute alone, on {count(found.attributes[0].n, 'training row')}"
        yield text_table(
            title, ["Attribute", *figures], ([a.attribute + _for_finding(a), *_strength(a)] for a in found.attributes)
        )
    if found.suggestions:
        title = f"Other columns that predict the label, on {count(found.suggestions[0].n, 'training row')}"
        yield text_table(
            title, ["Flag", *figures], ([s.flag + _for_finding(s), *_strength(s)] for s in found.suggestions)
        )
    if len(found.unreadable) > 20:  # the warning lists only the first 20
        yield plain("\n  ".join(["All the images that cannot be read:", *found.unreadable]))
    yield plain(f"{count(len(found.warnings), 'warning')}." if found.warnings else "No warnings.", "bold")
    yield plain("To rank every column and image property as a possible shortcut, run unskew scan on the same data.")


def _for_finding(found: AttributeStrength) -> str:
    return f", for {found.finding}" if found.finding else ""


def _strength(found: AttributeStrength) -> list[str]:
    return [
        percent(found.accuracy),
        percent(found.baseline),
        percent(found.balanced_accuracy),
        f"{found.cramers_v:.2f}",
    ]


def scan_view(found: Scan) -> View:
    if rows := [[c.name, auroc(c.association), auroc(c.detectability), finding(c)] for c in found.candidates]:
        title = "Possible shortcuts, highest risk first (AUROC; chance is 0.50)"
        yield text_table(title, ["Candidate", "Association", "Detectability", "Finding"], rows)
    yield from (plain(f"Skipped {name}, which {reason}.") for name, reason in islice(found.skipped.items(), MAX_ROWS))
    if pairs := found.duplicates:
        shown = [f"{one.path} ({one.splits[0]}) and {one.other} ({one.splits[1]})" for one in pairs[:SHOWN_PAIRS]]
        rest = [f"and {len(pairs) - len(shown):,} more; --json has them all"] * (len(pairs) > len(shown))
        yield plain("\n  ".join(["Near-duplicates across splits:", *shown, *rest]) + "\n")
    else:
        yield plain(f"{'No near-duplicates were found across splits.' if found.has_images else NOT_SEARCHED}\n")
