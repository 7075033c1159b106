"""`unskew demo`."""

from importlib.metadata import version
from typing import Any

from unskew.commands.compare import compare
from unskew.commands.settings import DemoSettings
from unskew.datasets.tinted_digits import TABLE, write_tinted_digits
from unskew.feedback import note
from unskew.files import cache_entry, cache_folder
from unskew.methods import catalog
from unskew.methods.names import THRESHOLDED
from unskew.results import Comparison
from unskew.runs.writing import check_free, unused_folder

# The seven of Nguyen et al., and one each of the other kinds.
METHODS = [*(name for name in catalog.METHODS if name != "logit-adjustment"), THRESHOLDED, "dfr", "jtt"]


def demo(**options: Any) -> Comparison:
    """Run `compare` on digits whose tint is a shortcut. It needs no network."""
    settings = DemoSettings.parse(options)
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
