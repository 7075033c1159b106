import errno
import random
import shutil
import signal
import sys
from pathlib import Path

import pytest

import unskew
from tests.processes.runs import PRETRAIN, SWEEP, assert_same_run, epochs_ended, flags, run
from tests.scenes import edited
from unskew.runs import layout
from unskew.runs.writing import lock_folder

STEPS_AN_EPOCH = 7  # 204 rows in batches of 32


@pytest.fixture(scope="module")
def sweep(table, tmp_path_factory):
    return unskew.train(table, out=tmp_path_factory.mktemp("sweep"), **SWEEP).folder


def interrupted(table, out, stop_at=5):
    with epochs_ended(stop_at), pytest.raises(KeyboardInterrupt):
        unskew.train(table, out=out, **SWEEP)


@pytest.mark.parametrize(("command", "options"), [("pretrain", PRETRAIN), ("train", SWEEP)])
def test_a_run_killed_at_a_seeded_moment_ends_as_one_that_never_was(table, tmp_path, command, options):
    step = random.Random(command).randrange(2 * STEPS_AN_EPOCH + 1, 6 * STEPS_AN_EPOCH)
    words = [command, table, *flags(**options, out=tmp_path / "killed")]
    run(sys.executable, Path(__file__).with_name("killed.py"), step, *words, code=-signal.SIGKILL)
    assert not (tmp_path / "killed" / layout.RECORD).exists()
    with epochs_ended() as ended:
        getattr(unskew, command)(table, out=tmp_path / "killed", resume=True, **options)
    assert len(ended) == 6 - (step - 1) // STEPS_AN_EPOCH
    getattr(unskew, command)(table, out=tmp_path / "whole", **options)
    assert_same_run(tmp_path / "killed", tmp_path / "whole")


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [(KeyboardInterrupt, 130, "Interrupted"), (OSError(errno.ENOSPC, "No space left on device"), 2, "Free some space")],
)
def test_after_ctrl_c_or_a_full_disk_only_what_is_left_is_trained(table, sweep, cli, tmp_path, error, code, said):
    words = ["train", table, *flags(**SWEEP, out=tmp_path)]
    with epochs_ended(stop_at=5, error=error):
        stopped = cli(*words)
    assert stopped.exit_code == code and said in stopped.stderr and "--resume" in stopped.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["state"]
    with epochs_ended() as ended:
        assert cli(*words, "--resume").exit_code == 0
    assert ended == [2, 3]
    assert_same_run(tmp_path, sweep)


def test_a_disk_that_fills_during_a_checkpoint_leaves_the_one_before(table, sweep, tmp_path, monkeypatch):
    interrupted(table, tmp_path, stop_at=2)

    def fill(state, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):  # noqa: PT012
        patch.setattr("torch.save", fill)
        unskew.train(table, out=tmp_path, resume=True, **SWEEP)
    with epochs_ended() as ended:
        unskew.train(table, out=tmp_path, resume=True, **SWEEP)
    assert ended == [2, 3, 1, 2, 3]
    assert_same_run(tmp_path, sweep)


def test_a_resume_with_other_settings_or_data_is_refused_by_name(table, tmp_path):
    interrupted(table, tmp_path)
    with pytest.raises(unskew.UnskewError, match="--epochs was 3 and is now 4"):
        unskew.train(table, out=tmp_path, resume=True, **SWEEP | {"epochs": 4})
    with pytest.raises(unskew.UnskewError, match="the rows' fingerprint was"):
        unskew.train(edited(table, "shorter.csv", lambda frame: frame[1:]), out=tmp_path, resume=True, **SWEEP)
    with epochs_ended() as ended:
        unskew.train(table, out=tmp_path, resume=True, **SWEEP)
    assert ended == [2, 3]


def test_a_finished_run_is_returned_by_resume_and_kept_without_overwrite(table, sweep):
    with epochs_ended() as ended:
        assert unskew.train(table, out=sweep, resume=True, **SWEEP).folder == sweep
    assert ended == []
    with pytest.raises(unskew.UnskewError, match=r"already holds.*--overwrite"):
        unskew.train(table, out=sweep, **SWEEP)


def test_a_finished_probe_is_not_returned_for_an_encoder_that_has_changed(table, sweep, tmp_path):
    encoder, options = (
        shutil.copytree(sweep, tmp_path / "encoder"),
        {"epochs": 1, "weight_decay": 1, "out": tmp_path / "probe"},
    )
    unskew.train(table, model=encoder, **options)
    unskew.train(table, out=encoder, overwrite=True, **SWEEP | {"epochs": 1})
    with pytest.raises(unskew.UnskewError, match="--model's starting weights"):
        unskew.train(table, model=encoder, resume=True, **options)


def test_an_interrupted_overwrite_keeps_the_old_results(table, tmp_path):
    unskew.train(table, out=tmp_path, **SWEEP)
    before = (tmp_path / layout.MODEL).read_bytes()
    with epochs_ended(stop_at=2), pytest.raises(KeyboardInterrupt):
        unskew.train(table, out=tmp_path, overwrite=True, **SWEEP | {"seed": 1})
    assert (tmp_path / layout.MODEL).read_bytes() == before
    assert unskew.load(tmp_path).classes == ["healthy", "sick"]


def test_two_runs_cannot_work_in_one_folder(table, tmp_path):
    with lock_folder(tmp_path, resume=False, overwrite=False), pytest.raises(unskew.UnskewError, match="Another run"):
        unskew.train(table, out=tmp_path, **SWEEP)
