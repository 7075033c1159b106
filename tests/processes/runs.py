"""Ways to start, stop and compare tiny runs."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest
import torch
from safetensors.torch import load_file

from unskew.pretraining.task import ContrastiveTask
from unskew.runs import layout
from unskew.selection.task import SupervisedTask

DEADLINE = 300  # seconds; only a hang reaches it
UNSKEW = [sys.executable, "-m", "unskew"]
TINY = {"model": "small-cnn", "device": "cpu", "precision": "32", "unit": "patient", "attribute": "hospital"}
PRETRAIN = TINY | {"epochs": 6, "batch_size": 32, "warmup_epochs": 1, "update_every": 2}
SWEEP = TINY | {"method": "group-dro", "epochs": 3, "batch_size": 32, "weight_decay": 0.001}  # two trials


def flags(**options):
    words = []
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            words += [f"--{name.replace('_', '-')}", *([] if item is True else [str(item)])]
    return words


@contextmanager
def started(*words, **keywords):
    """A process that leads its own group, of which nothing outlives the block."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, words)), start_new_session=True, **pipes, **keywords) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)


def finish(process, code=0):
    out, errors = process.communicate(timeout=DEADLINE)
    assert process.returncode == code, errors
    return out, errors


def run(*words, code=0, **keywords):
    with started(*words, **keywords) as process:
        return finish(process, code)


@contextmanager
def epochs_ended(stop_at=None, error=KeyboardInterrupt):
    """Yield a list that gets each epoch's number as it ends, in any trial. Raise `error` in the place of one."""
    ended = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("unskew.engine.callbacks.TIME_SHARE", float("inf"))  # a checkpoint after every epoch
        for task in (ContrastiveTask, SupervisedTask):

            def end_epoch(self, loss, original=task.end_epoch):
                if len(ended) + 1 == stop_at:
                    raise error
                ended.append(self.epoch)
                return original(self, loss)

            patch.setattr(task, "end_epoch", end_epoch)
        yield ended


def results(folder):
    stored = json.loads((folder / layout.RECORD).read_text())["results"]
    return {key: value for key, value in stored.items() if key != "folder"}


def assert_same_run(first, second):
    ours, theirs = (load_file(folder / layout.MODEL) for folder in (first, second))
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if not torch.equal(ours[name], theirs[name])] == []
    assert results(first) == results(second)
    for name in (layout.HISTORY, layout.SPEEDS if (first / layout.SPEEDS).exists() else layout.PREDICTIONS):
        assert (first / name).read_text() == (second / name).read_text()
    assert not (first / layout.UNFINISHED).exists()
