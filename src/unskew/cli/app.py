"""The `unskew` command. Each subcommand imports and calls the function of the same name."""

import atexit
import gc
import io
import json as json_format
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic import BaseModel

import unskew
from unskew import settings
from unskew.cli.flags import with_flags
from unskew.cli.terminal import console, plain, reporting
from unskew.processes import started_processes

if TYPE_CHECKING:
    from unskew.reports.blocks import Block
    from unskew.results import Estimate, Saved

GATE_FAILED = 1

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
DataArgument = Annotated[
    str, typer.Argument(metavar="DATA", help="A table with one row per image, a folder, or a benchmark's name.")
]
Run = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"unskew {unskew.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find the shortcut an image model leans on, and train one that doesn't. Start with: unskew demo"""


@app.command()
@with_flags(settings.DemoSettings)
def demo(*, json: bool, **options: Any) -> None:
    """Run an offline demonstration on digits with a shortcut: find it, see it and correct it."""
    from unskew.cli.printing import demo_blocks, demo_ending

    with reporting():
        result = unskew.demo(**options)
    _show(result, json, lambda: demo_blocks(Path(result)))
    _print(demo_ending(Path(result)), stderr=json)


@app.command()
@with_flags(settings.InspectSettings)
def inspect(data: DataArgument, *, json: bool, **options: Any) -> None:
    """Check the data first: splits, group sizes, correlations, leaks and unreadable files."""
    from unskew.reports.inspect import blocks

    with reporting():
        result = unskew.inspect(data, **options)
    _show(result, json, lambda: blocks(result))


@app.command()
@with_flags(settings.ScanSettings)
def scan(data: DataArgument, *, json: bool, **options: Any) -> None:
    """Rank the columns, image properties and DICOM tags that could be shortcuts, and find near-duplicates."""
    _run_and_show(lambda: unskew.scan(data, **options), json)


@app.command()
@with_flags(settings.AnnotateSettings)
def annotate(data: DataArgument, *, json: bool, **options: Any) -> None:
    """Supply an attribute that no column records, by answering about a hundred images on a local page."""
    _run_and_show(lambda: unskew.annotate(data, **options), json)


@app.command()
@with_flags(settings.CompareSettings)
def compare(data: DataArgument, *, json: bool, **options: Any) -> None:
    """Train every method that applies, and recommend one."""
    _run_and_show(lambda: unskew.compare(data, **options), json, resumable=True)


@app.command()
@with_flags(settings.TrainSettings)
def train(data: DataArgument, *, json: bool, **options: Any) -> None:
    """Train one method, tuned on validation data."""
    _run_and_show(lambda: unskew.train(data, **options), json, resumable=True)


@app.command()
@with_flags(settings.PretrainSettings)
def pretrain(data: DataArgument, *, json: bool, **options: Any) -> None:
    """Train an encoder without labels, sampling slowly learned images more often."""
    _run_and_show(lambda: unskew.pretrain(data, **options), json, resumable=True)


@app.command()
@with_flags(settings.AuditSettings)
def audit(
    table: Annotated[
        str, typer.Argument(metavar="TABLE", help="Labels, and predictions or scores. With --model, any DATA.")
    ],
    *,
    json: bool,
    **options: Any,
) -> None:
    """Evaluate any model by group, from a table of its predictions or by running it."""
    from unskew.cli.printing import run_blocks
    from unskew.commands.audit import audit_run

    with reporting():
        record = audit_run(table, settings.AuditSettings.parse(options)).record
    _show(record.results, json, lambda: run_blocks(record))
    if any(
        getattr(model, "passed", None) is False for model in (record.results, getattr(record.results, "second", None))
    ):
        raise typer.Exit(GATE_FAILED)


@app.command()
@with_flags(settings.DiscoverSettings)
def discover(run: Run, *, json: bool, **options: Any) -> None:
    """Find unannotated groups on which a run's model fails."""
    _run_and_show(lambda: unskew.discover(run, **options), json)


@app.command()
@with_flags(settings.ExplainSettings)
def explain(
    run: Run,
    images: Annotated[
        str | None, typer.Argument(metavar="IMAGES", help="A folder, a table or one image (the run's validation rows).")
    ] = None,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Draw heatmaps of where a run's baseline and recommended model look."""
    _run_and_show(lambda: unskew.explain(run, images, **options), json)


@app.command()
@with_flags(settings.PredictSettings)
def predict(
    run: Run,
    images: Annotated[str | None, typer.Argument(metavar="IMAGES", help="A folder, a table or one image.")] = None,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Write each image's class and probabilities to a table."""
    with reporting():
        result = unskew.predict(run, images, **options)
    counts = unskew.errors.listing(f"{n:,} {name}" for name, n in result.counts.items())
    _show(result, json, f"Wrote {result.file}: {counts}.")


@app.command()
@with_flags(settings.ExportSettings)
def export(run: Run, *, json: bool, **options: Any) -> None:
    """Write a run's model as ONNX, checked in onnxruntime."""
    with reporting():
        result = unskew.export(run, **options)
    kind = "probabilities" if result.multi_label else "logits"
    outputs = f"{kind} for {unskew.errors.listing(result.classes)}" if result.classes else "features"
    images = f"float RGB in [0, 1], N×3×{result.image_size}×{result.image_size}"
    inputs = f"float feature vectors, N×{result.features}" if result.features else images
    text = (
        f"Wrote {result.file}. It takes {inputs}, and gives "
        f"{outputs}. In onnxruntime it is within {result.largest_difference:.1g} of the original."
    )
    if result.validation_n:
        text += f" In float32, {result.changed_predictions:,} of {result.validation_n:,} test predictions change."
    _show(result, json, text)


def _list_recipes(json: bool) -> None:
    from unskew.papers.recipe import list_recipes

    recipes = list_recipes()
    lines = [f"{recipe.name}\n  {recipe.title}\n  {recipe.covers}" for recipe in recipes.recipes]
    lines.append(f"\nTo write your own, copy a file from {recipes.recipes[0].file.parent}")
    _show(recipes, json, "\n".join(lines))


@app.command()
@with_flags(settings.ReproduceSettings)
def reproduce(
    recipe: Annotated[str | None, typer.Argument(metavar="RECIPE", help="A recipe's name, or a TOML file.")] = None,
    listed: Annotated[bool, typer.Option("--list", help="Show the recipes.", rich_help_panel="Recipe")] = False,
    *,
    json: bool,
    **options: Any,
) -> None:
    """Rerun a paper's tables and figures, and show the results beside the published ones."""
    if listed:
        _list_recipes(json)
    elif recipe is not None:
        _run_and_show(lambda: unskew.reproduce(recipe, **options), json, resumable=True)
    else:
        with reporting():
            raise unskew.UnskewError("Name a recipe or a TOML file. unskew reproduce --list shows the recipes.")


@app.command()
@with_flags(settings.ReportSettings)
def report(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help="Run folders.")], *, json: bool, **options: Any
) -> None:
    """Write a run's report again, or compare several runs in one."""
    with reporting():
        result = unskew.report(*runs, **options)
    _show(result, json, f"Wrote {result.file}.")


def _run_and_show(command: Callable[[], "Saved | Estimate"], json: bool, *, resumable: bool = False) -> None:
    with reporting(resumable=resumable):
        result = command()
    _show(result, json, lambda: _result_blocks(result))


def _result_blocks(result: "Saved | Estimate") -> Iterable["Block"]:
    from unskew.cli.printing import run_blocks
    from unskew.reports import dry_run
    from unskew.results import Estimate
    from unskew.runs.reading import open_run

    return dry_run.blocks(result) if isinstance(result, Estimate) else run_blocks(open_run(result).record)


def _show(result: BaseModel, json: bool, view: str | Callable[[], Iterable["Block"]]) -> None:
    """Print the result as JSON, or else as a message or as the blocks of its report."""
    if json:
        if started_processes().rank == 0:
            typer.echo(json_format.dumps(result.model_dump(mode="json"), indent=1, allow_nan=False))
    elif isinstance(view, str):
        console().print(plain(view))
    else:
        _print(view())


def _print(blocks: Iterable["Block"], *, stderr: bool = False) -> None:
    from unskew.cli.printing import print_blocks

    print_blocks(console(stderr=stderr), blocks)


def main() -> None:
    # torch's imports create millions of objects. Searching them for cycles took a fifth of start-up and exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may hold what the terminal's encoding lacks
    app(prog_name="unskew")
