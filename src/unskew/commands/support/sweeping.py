"""Running the methods of a line-up."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from unskew.commands.support.problem import Setup, pose, small_features
from unskew.engine.features import cached_features
from unskew.engine.hardware import Hardware
from unskew.errors import UnskewError, listing
from unskew.feedback import note, warn
from unskew.methods.bench import Bench, Runner
from unskew.methods.contest import Contest
from unskew.methods.entries import Entry, untouched
from unskew.methods.names import AS_IS
from unskew.methods.problem import Problem

SELECTION_NOTES = {
    "inferred-groups": "Validation has no attributes to select by, so selection used groups inferred from "
    "simpler models' mistakes.",
    "classes": "Validation has no attributes to select by, so selection used the classes as its groups.",
}


def run_methods(
    methods: list[str], setup: Setup, hardware: Hardware, work: Path, runner: Runner
) -> tuple[list[Entry], Problem]:
    """An entry for each method of which a trial finished, and the problem on whose judges they are compared."""
    bench = Bench(*pose(setup, hardware), work, runner)
    small = partial(small_features, setup, hardware) if setup.small_encoder else None
    entries, problem = Contest(bench, methods, partial(_as_is, setup), small).run()
    failures = dict.fromkeys(f"{entry.method}, {failure}" for entry in entries for failure in entry.failures)
    if failures:
        warn(f"Some trials ended early: {listing(failures, 4, '; ')}.")
    if not any(entry.best for entry in entries):
        raise UnskewError("Every trial diverged before it was validated. Give a lower --learning-rate.")
    if problem.selected_on in SELECTION_NOTES and problem.criterion.select in ("worst-group", "group-mean"):
        note(SELECTION_NOTES[problem.selected_on])
    return [entry for entry in entries if entry.best], problem


def _as_is(setup: Setup, problem: Problem) -> Entry:
    own = setup.start.own
    assert own is not None

    @torch.no_grad()
    def logits_of(rows: Tensor) -> Tensor:
        return own.head(cached_features(own.encoder, setup.pixels, rows.numpy(), problem.hardware.in_float32()))

    return untouched(AS_IS, own, logits_of, problem)
