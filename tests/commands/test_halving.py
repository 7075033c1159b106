import pandas as pd
import pytest

import unskew
from tests.processes.runs import assert_same_run, epochs_ended

OPTIONS = {"attributes": "hospital", "model": "mlp", "method": "group-dro", "epochs": 10, "precision": "32"}


def history(run):
    return pd.read_csv(run.folder / "history.csv")


def lengths(run):
    return sorted(history(run).groupby("trial").size())


@pytest.fixture(scope="module")
def halved(table, tmp_path_factory):
    return unskew.train(table, out=tmp_path_factory.mktemp("halved"), **OPTIONS)


def test_the_better_half_goes_on_and_trains_as_it_would_have_without_a_pause(halved, table, tmp_path):
    full, ours = history(unskew.train(table, full_sweep=True, out=tmp_path, **OPTIONS)), history(halved)
    assert len(full) == 40 and lengths(halved) == [1, 1, 2, 10]
    pd.testing.assert_frame_equal(ours, full.merge(ours[["trial", "epoch"]]))
    pages = [(folder / "report.html").read_text(encoding="utf-8") for folder in (halved.folder, tmp_path)]
    assert [page.count("Some trials stopped early") for page in pages] == [1, 0]
    for epoch in (1, 2):
        best = ours[ours["epoch"] <= epoch].groupby("trial")["as-given:auto"].max()
        going_on = ours.query(f"epoch == {epoch + 1}")["trial"]
        stopped = list(set(ours.query(f"epoch == {epoch}")["trial"]) - set(going_on))
        assert best[going_on].min() >= best[stopped].max()


@pytest.mark.parametrize("stop_at", [3, 6, 9])
def test_it_resumes_in_any_round(stop_at, halved, table, tmp_path):
    with epochs_ended(stop_at), pytest.raises(KeyboardInterrupt):
        unskew.train(table, out=tmp_path, **OPTIONS)
    with epochs_ended() as ended:
        unskew.train(table, out=tmp_path, resume=True, **OPTIONS)
    assert len(ended) <= 14 - stop_at + 1
    assert_same_run(tmp_path, halved.folder)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pairs": ["0.01,0.001", "0.02,0"], "method": "erm", "epochs": 3}, [3, 3]),
        ({"adjustment": 1, "epochs": 3}, [3, 3]),
        ({"method": "downsample", "epochs": 3}, [3, 3]),
        ({"validate_every": 3, "epochs": 5}, [3, 3, 5, 5]),
    ],
)
def test_trials_that_were_asked_for_or_not_yet_validated_are_not_stopped(options, expected, table, tmp_path):
    assert lengths(unskew.train(table, out=tmp_path, **OPTIONS | options)) == expected


def test_a_dry_run_counts_only_the_epochs_that_will_run(table, monkeypatch):
    monkeypatch.setattr("unskew.experiments.dry_run.training_time", lambda *_: 0.01)
    monkeypatch.setattr("unskew.experiments.dry_run.evaluation_time", lambda *_: 0)
    estimate = unskew.train(table, dry_run=True, **OPTIONS)
    assert (estimate.stopped_trials, estimate.stages[-1].seconds) == (3, pytest.approx(14 * 204 * 0.01))
    assert unskew.train(table, dry_run=True, **OPTIONS | {"method": "xrm+downsample"}).stopped_trials == 0
