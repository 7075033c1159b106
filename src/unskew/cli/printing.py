"""Printing a report's blocks in the terminal."""

import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from unskew.cli.terminal import plain
from unskew.reports import audit, contents
from unskew.reports.blocks import (
    Block,
    Bullets,
    Cell,
    Command,
    Entry,
    Facts,
    Headline,
    Intervals,
    Part,
    Section,
    Table,
    Text,
    as_cell,
)
from unskew.runs import layout
from unskew.runs.reading import open_run
from unskew.runs.record import AnyRecord, AuditRecord

MAX_ROWS = 40
WIDE = 140  # characters. In a narrower terminal, a cell's detail gets its own line


def run_blocks(record: AnyRecord) -> Iterator[Block]:
    """Yield a run's answer, where its page is, and what to run next. An audit without a page gets its tables too."""
    answer, folder = contents.answer(record), record.results.folder
    if folder is None and isinstance(record, AuditRecord):
        for section in audit.evaluation(record):
            yield from (block for block in section.blocks if isinstance(block, Table | Intervals))
    yield from answer.blocks
    if folder:
        yield Headline(f"The report: {folder / layout.REPORT}")
    yield Part("Run next", answer.next_step)


def demo_blocks(folder: Path) -> Iterator[Block]:
    """Tell the story of the demo's three runs: the headline of each, and what the remedy changed."""
    for title, name in (
        ("1. Found, with unskew scan", layout.DEMO_SCAN),
        ("2. Seen, with unskew explain", layout.DEMO_HEATMAPS),
        ("3. Corrected, with unskew compare", "."),
    ):
        answer = contents.answer(open_run(folder / name).record)
        tables = [block for part in answer.parts for block in part.blocks if isinstance(block, Table)]
        yield Part(title, [Text(answer.headline), *tables, Text(f"The report: {folder / name / layout.REPORT}")])


def demo_ending(folder: Path) -> Iterator[Block]:
    steps: list[Block] = [
        Text("It needs one row per image, with a path and a label:"),
        Command("unskew scan scans.csv --unit patient"),
        Command("unskew compare scans.csv --attribute hospital --unit patient --out runs/scans"),
        Command("unskew explain runs/scans"),
        Text(f"For the table's layout, see {shlex.quote(str(folder / layout.SPLITS))}"),
    ]
    yield Part("Now try your own table", steps)


def print_blocks(console: Console, blocks: Iterable[Block]) -> None:
    """Print every kind of block but plots and pictures."""
    for block in blocks:
        match block:
            case Headline(text):
                console.print(plain(f"\n{text}", "bold"))
            case Part(title, inside) | Section(title, inside) if inside:
                console.print(plain(f"\n{title}", "bold underline"))
                print_blocks(console, inside)
            case Text(text, quiet):
                console.print(plain(text, "dim" if quiet else ""))
            case Command(text):
                console.print(plain(f"  {text}", "cyan"), soft_wrap=True)
            case Bullets(texts):
                console.print(*(plain(f"- {text}") for text in texts), sep="\n")
            case Facts(facts):
                console.print(*(plain(f"{_words(name)}: {text}") for name, text in facts), sep="\n")
            case Table():
                console.print(_table(block, is_narrow=console.width < WIDE), crop=False)
            case Intervals(panels):
                for name, bars in panels:
                    rows: list[list[Entry]] = [[bar.name, bar.accuracy] for bar in bars]
                    print_blocks(console, [Table(f"Accuracy of {_words(name)}", ["Group", "Accuracy"], rows)])


def _words(entry: Entry, is_narrow: bool = False) -> str:
    cell = as_cell(entry)
    tags = "".join(f" [{tag}]" for tag in cell.tags) if isinstance(cell, Cell) else ""
    detail = f"\n{cell.detail}" if is_narrow else f" ({cell.detail})"
    return f"{cell.text}{tags}{detail if cell.detail else ''}"


def _table(table: Table, *, is_narrow: bool) -> RichTable:
    left_out = len(table.rows[MAX_ROWS:])
    drawn = RichTable(
        title=plain(table.title, "bold") if table.title else None,
        caption=plain(f"{left_out:,} more rows; --json has them all.") if left_out else None,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        pad_edge=False,
        show_edge=not is_narrow,
        padding=0 if is_narrow else (0, 1),
        min_width=min(78, len(table.title) + 2),
    )
    rows = [[plain(_words(entry, is_narrow)) for entry in row] for row in table.rows[:MAX_ROWS]]
    numeric = table.numeric_columns
    for index, column in enumerate(table.columns):
        header = plain(_words(column, is_narrow))
        if index in numeric:  # wide enough that no number is ever broken
            longest = max(len(line) for row in rows for line in row[index].plain.split("\n"))
            drawn.add_column(header, justify="right", overflow="fold", min_width=longest)
        else:
            drawn.add_column(header, overflow="fold")
    for row in rows:
        drawn.add_row(*row)
    return drawn
