"""Rewrite the tables of docs/results.md from the run.json of each recipe in docs/results/.

A table that was not run gets one line. A subfolder that is named after a data set holds a separate run of that one.
"""

import re
from pathlib import Path

from unskew.papers.recipe import RecipeFile
from unskew.papers.tabulating import Finished
from unskew.reports import reproduce
from unskew.reports.blocks import Number
from unskew.runs.reading import is_run, open_run

DOCS = Path(__file__).parents[1] / "docs"
MARKED = re.compile(r"(<!-- ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def tables(name: str) -> str:
    folder, lines = DOCS / "results" / name, []
    if is_run(folder):
        results = open_run(folder).record.results
        rows, departures = results.rows, results.departures
        seeds = ",".join(map(str, sorted({one.seed for row in rows for one in row.seeds})))
        machines = [results.hardware]
        for part in filter(is_run, sorted(folder.iterdir())):
            separate = open_run(part).record.results
            own = iter(row for row in separate.rows if row.dataset == part.name)
            rows = [next(own) if row.dataset == part.name else row for row in rows]
            machines.append(f"{part.name} ran on {separate.hardware}")
        lines += [f"`unskew reproduce {name} --scale {results.scale} --seeds {seeds}`, on {'; '.join(machines)}.", ""]
    else:
        rows, departures = Finished(RecipeFile.find(name).at("paper"), [], folder).rows(), []
    for title, own in reproduce.by_table(rows).items():
        if any(row.seeds for row in own):
            lines += [
                f"**{title}.** {reproduce.measured_on(own)}",
                "",
                "| method | ours | published |",
                "|---|---|---|",
            ]
            for row in own:
                ours = _with_detail(reproduce.ours(row)) if row.seeds else ""
                published = Number(row.published).text if row.published else ""
                lines.append(f"| {reproduce.row_name(row, own)} | {ours} | {published} |")
            lines.append("")
        elif any(row.published for row in own):
            recipe = f"[The recipe](../src/unskew/recipes/{name}.toml)"
            lines += [f"**{title}.** Not run. {recipe} has the published figures.", ""]
    if departures:
        lines += ["Differences from the paper:", "", *(f"- {text}" for text in departures), ""]
    return "\n".join(lines)


def _with_detail(number: Number) -> str:
    if not number.detail:
        return number.text
    return f"{number.text} ({number.detail})" if number.spread is None else f"{number.text} {number.detail}"


def page() -> str:
    text = (DOCS / "results.md").read_text(encoding="utf-8")
    return MARKED.sub(lambda found: found[1] + tables(found[2]) + found[3], text)


if __name__ == "__main__":
    (DOCS / "results.md").write_text(page(), encoding="utf-8")
