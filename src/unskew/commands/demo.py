"""`unskew demo`."""

from importlib.metadata import version
from typing import Unpack

from unskew.commands.compare import compare
from unskew.commands.explain import explain
from unskew.commands.options import OutputOptions, PathLike
from unskew.commands.scan import scan
from unskew.datasets.marked_digits import TABLE, write_marked_digits
from unskew.feedback import note, silenced
from unskew.files import cache_entry, cache_folder
from unskew.results import Comparison
from unskew.runs import layout
from unskew.runs.writing import check_free, unused_folder
from unskew.settings import DemoSettings

IMAGE_SIZE = 16
EXPLAINED_IMAGES = 120


def demo(*, out: PathLike | None = None, seed: int | None = None, **options: Unpack[OutputOptions]) -> Comparison:
    """Run `scan`, `compare` and `explain` on generated digits that have a shortcut. This needs no network.

    Args:
        out: The run folder to create. The default is a new one under `runs/`.
        seed: Seeds the training.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The same as `compare`. Its folder holds the other two runs, as `scan` and `heatmaps`.

    Example:
        >>> "erm" in unskew.demo(out="runs/tour").methods
        True
    """
    settings = DemoSettings.parse({"out": out, "seed": seed, **options})
    folder = settings.out.expanduser() if settings.out else unused_folder("demo")
    check_free(folder, overwrite=settings.overwrite)
    redo = settings.overwrite or (folder / layout.UNFINISHED).is_dir()  # an interrupted demo has already scanned
    check_free(folder / layout.DEMO_HEATMAPS, overwrite=redo)
    note("The task: tell the digits 0 to 4 from 5 to 9. One of the table's four other columns is a shortcut.")
    table = cache_entry(cache_folder("demo") / f"marked-digits-{version('unskew')}", write_marked_digits) / TABLE
    with silenced():  # its report says that this encoder has random weights
        found = scan(table, model="mlp", image_size=IMAGE_SIZE, out=folder / layout.DEMO_SCAN, overwrite=redo)
    compared = compare(
        table,
        attributes=[found.candidates[0].name],
        model="mlp",
        image_size=IMAGE_SIZE,
        epochs=8,
        learning_rate=0.05,
        weight_decay=0.001,
        precision="32",
        seed=settings.seed,
        out=folder,
        overwrite=settings.overwrite,
    )
    with silenced():
        explain(folder, limit=EXPLAINED_IMAGES, out=folder / layout.DEMO_HEATMAPS, overwrite=redo)
    return compared
