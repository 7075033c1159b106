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
                console.print(_table(block))
            case Intervals():
                console.print(_table(block.table))


def _words(entry: Entry) -> str:
    cell = as_cell(entry)
    tags = "".join(f" [{tag}]" for tag in cell.tags) if isinstance(cell, Cell) else ""
    return f"{cell.text}{tags} ({cell.detail})" if cell.detail else f"{cell.text}{tags}"


def _table(table: Table) -> RichTable:
    left_out = len(table.rows[MAX_ROWS:])
    drawn = RichTable(
        title=plain(table.title, "bold") if table.title else None,
        caption=plain(f"{left_out:,} more rows; --json has them all.") if left_out else None,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        pad_edge=False,
        min_width=min(78, len(table.title) + 2),
    )
    for index, column in enumerate(table.columns):
        drawn.add_column(
            plain(_words(column)), justify="right" if index in table.numeric_columns else "left", overflow="fold"
        )
    for row in table.rows[:MAX_ROWS]:
        drawn.add_row(*(plain(_words(entry)) for entry in row))
    return drawn
