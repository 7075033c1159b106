"""`unskew demo`."""

from importlib.metadata import version
from typing import Unpack

from unskew.commands.compare import compare
from unskew.commands.options import OutputOptions, PathLike
from unskew.commands.settings import DemoSettings
from unskew.datasets.tinted_digits import TABLE, write_tinted_digits
from unskew.feedback import note
from unskew.files import cache_entry, cache_folder
from unskew.results import Comparison
from unskew.runs.writing import check_free, unused_folder

# The seven methods of Nguyen et al., and one of each other kind.
METHODS = ["erm", "upsample", "downsample", "margin-scaling", "group-dro", "margin-scaling+upsample"]
METHODS += ["group-dro+upsample", "erm+threshold", "dfr", "jtt"]


def demo(*, out: PathLike | None = None, seed: int | None = None, **options: Unpack[OutputOptions]) -> Comparison:
    """Run `compare` on generated digits whose tint is a shortcut. This needs no network.

    Args:
        out: The run folder to create. The default is a new one under `runs/`.
        seed: Seeds the training.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The same as `compare`.

    Example:
        >>> "erm" in unskew.demo(out="runs/tour").methods
        True
    """
    settings = DemoSettings.parse({"out": out, "seed": seed, **options})
    out = settings.out or unused_folder("demo")
    check_free(out.expanduser(), overwrite=settings.overwrite)
    note("The task: tell the digits 0 to 4 from 5 to 9. In training, nearly all low digits are red and high ones blue.")
    folder = cache_entry(cache_folder("demo") / version("unskew"), write_tinted_digits)
    return compare(
        folder / TABLE,
        attributes=["tint"],
        model="mlp",
        epochs=12,
        methods=METHODS,
        learning_rate=0.05,
        weight_decay=0.001,
        precision="32",
        seed=settings.seed,
        out=out,
        overwrite=settings.overwrite,
    )
