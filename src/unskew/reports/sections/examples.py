"""The example images stored in a run."""

from collections.abc import Callable, Sequence

from unskew.metrics.groups import group_name
from unskew.reports.blocks import Block, Cell, Gallery, Picture, Section, Text, data_url
from unskew.reports.compared_methods import ComparedMethods, display_name
from unskew.reports.wording import percent, quoted
from unskew.results import Example
from unskew.runs.reading import Run
from unskew.runs.record import PretrainRecord


def errors(run: Run, compared: ComparedMethods) -> Section:
    title, baseline = "Example errors", compared.baseline
    if not compared.record.errors:
        return Section(title, [])
    lead = (
        f"The most confident mistakes of {display_name(baseline.method)} in its worst test group, "
        f"{quoted(baseline.test.worst_group)}, each with the model’s prediction and confidence. Look for what they "
        "share, and for labels that are wrong."
    )
    shown = pictures(
        run, compared.record.errors, lambda e: f"Model error: predicted “{e.prediction}”, {percent(e.value)}"
    )
    return Section(title, [Text(lead), Gallery("", shown)])


def extremes(run: Run, record: PretrainRecord) -> Section:
    def caption(example: Example) -> str:
        known = group_name(example.label, example.attributes).strip()
        return f"Speed {example.value:#.3g}" + (f", labelled “{known}”" if known else "")

    blocks: list[Block] = [
        Gallery(title, pictures(run, examples, caption))
        for title, examples in (("Slowest", record.slowest), ("Fastest", record.fastest))
        if examples
    ]
    lead = Text(
        "Each caption gives a learning speed. The slowest images should be unusual but valid. If they are blank, "
        "damaged or out of place, clean the data: learning-speed sampling draws them most often."
    )
    return Section("Slowest and fastest images", [lead, *blocks] if blocks else [])


def pictures(run: Run, examples: Sequence[Example], caption: Callable[[Example], str]) -> list[Picture]:
    return [
        Picture(
            data_url(run.picture(example), "image/jpeg" if example.file.endswith(".jpg") else "image/png"),
            f"The image {example.path}",
            Cell(caption(example), example.path),
        )
        for example in examples
    ]
