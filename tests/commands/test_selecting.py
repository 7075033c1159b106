"""What `--select auto` and `--validation auto` choose, and from which rows."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

import unskew
from tests.scenes import vectors
from unskew.engine import heads
from unskew.runs.reading import open_run

TWO = ["erm", "balanced-adjustment"]


def with_splits(table, validation, test):
    sizes = [len(table) - validation - test, validation, test]
    return table.assign(split=np.repeat(["train", "validation", "test"], sizes))


def predictions(run):
    return pd.read_csv(run.folder / "predictions.csv")


def outputs(run):
    return predictions(run).filter(regex="^prediction|^probability")


def with_flipped_labels(table, rows):
    return table.assign(label=table["label"].mask(rows, table["label"].map({"sick": "healthy", "healthy": "sick"})))


@pytest.mark.parametrize("seed", [0, 1, 3])
def test_minority_groups_of_a_few_rows_still_lead_to_a_model_without_the_shortcut(seed, tmp_path):
    """Without the shortcut, the best accuracy is Φ(1) = 84% in every group."""
    table, features = vectors(700, agreement=0.9, seed=seed)
    run = unskew.compare(table, features=features, attributes="site", methods=TWO, out=tmp_path / "run")
    new, new_features = vectors(8000, agreement=0.5, seed=99)
    predicted = pd.read_csv(unskew.predict(run, features=new_features, out=tmp_path / "new.csv").file)["prediction"]
    assert unskew.worst_group_accuracy(new["label"], predicted, attributes=new["site"]) > 0.7
    assert (run.recommended, run.basis) == ("balanced-adjustment", "prudence")


@pytest.mark.parametrize("methods", [[], ["erm", "xrm+group-dro"]], ids=["default", "xrm"])
@pytest.mark.parametrize("seed", [6, 8])
def test_without_a_shortcut_or_an_attribute_nothing_is_lost_or_claimed(seed, methods, tmp_path):
    table, features = vectors(4500, width=32, signal=0.9, shortcut=0, seed=seed)
    run = unskew.compare(with_splits(table[["label"]], 300, 3000), features=features, methods=methods, out=tmp_path)
    assert run.methods[run.recommended].test.accuracy > run.methods["erm"].test.accuracy - 0.02
    assert not run.clearly_better_than_erm and run.selected_on == "classes"


@pytest.mark.parametrize(
    ("rows", "expected"), [(20, ("balanced-adjustment", "prudence", ["as-is"])), (400, ("as-is", "evidence", []))]
)
def test_the_safe_method_is_left_only_if_enough_rows_show_a_better_one(rows, expected):
    """The user's model has the true weights, which 40 training rows of 64 features cannot teach."""
    module = nn.Sequential(nn.Flatten(), nn.Linear(64, 2))
    module[1].load_state_dict({"weight": torch.eye(64)[:1] * torch.tensor([[-1], [1]]), "bias": torch.zeros(2)})
    (train, features), (validation, validation_features) = (
        vectors(count, width=64, agreement=0.5, seed=seed) for seed, count in enumerate((40, rows))
    )
    held_out = validation_features, validation["label"], validation["site"]
    model = unskew.RobustClassifier(["as-is", "balanced-adjustment"], model=module)
    results = model.fit(features, train["label"], attributes=train["site"], validation=held_out).results_
    assert results.methods["as-is"].validation_score > results.methods["balanced-adjustment"].validation_score
    assert (results.recommended, results.basis, results.tied) == expected


@pytest.mark.parametrize("blind", [False, True])
def test_other_test_labels_change_no_prediction(blind, tmp_path):
    table, features = vectors(500, width=32, seed=0)
    table = with_splits(table, 60, 100)
    first, second = (
        unskew.compare(frame, features=features, attributes="site", blind=blind, out=tmp_path / name)
        for name, frame in {"first": table, "second": with_flipped_labels(table, table["split"] == "test")}.items()
    )
    pd.testing.assert_frame_equal(outputs(first), outputs(second), check_exact=True)
    assert (first.recommended, first.tied, first.basis) == (second.recommended, second.tied, second.basis)
    assert first.methods["erm"].test.accuracy == pytest.approx(1 - second.methods["erm"].test.accuracy)


@pytest.mark.parametrize("blind", [False, True])
def test_other_labels_in_a_test_fold_change_none_of_its_predictions(blind, tmp_path):
    table, features = vectors(400, width=32, seed=0)
    table["fold"] = 1 + table.index % 2
    options = {"features": features, "attributes": "site", "blind": blind, "folds": 2, "methods": [] if blind else TWO}
    is_changed = table["fold"] == 2
    first, second = (
        outputs(unskew.compare(frame, out=tmp_path / name, **options))
        for name, frame in {"first": table, "second": with_flipped_labels(table, is_changed)}.items()
    )
    pd.testing.assert_frame_equal(first[is_changed], second[is_changed], check_exact=True)
    assert (first["prediction"] != second["prediction"])[~is_changed].mean() > 0.8


def test_a_head_depends_neither_on_the_other_methods_nor_on_the_other_trials(tmp_path):
    table, features = vectors(500, seed=0)
    table, options = with_splits(table, 60, 100), {"features": features, "attributes": "site"}
    compared = unskew.compare(table, out=tmp_path / "all", **options)
    method = compared.methods[compared.recommended]
    alone = unskew.train(
        table, method=method.method, weight_decay=method.settings.weight_decay, out=tmp_path / "alone", **options
    )
    assert (method.trials > 1, alone.trials, len(compared.methods)) == (True, 1, 8)
    pd.testing.assert_frame_equal(outputs(alone), outputs(compared), atol=1e-4)


def test_a_small_validation_set_is_pooled_and_the_head_is_refitted_on_all_rows(tmp_path):
    table, features = vectors(400, agreement=0.5, seed=0)
    run = unskew.train(
        with_splits(table, 100, 100), features=features, attributes="site", weight_decay=0.01, out=tmp_path
    )
    assert (open_run(run).record.cross_validated, run.validation.n, run.test.n) == (True, 300, 100)
    # Two rows of weights ±w/2 have half the squared length of w.
    peer = make_pipeline(StandardScaler(), LogisticRegression(C=2 / (300 * 0.01), tol=1e-8))
    peer.fit(features[:300], table["label"][:300])
    weights = unskew.load(run).head.weight.detach().numpy()
    np.testing.assert_allclose(weights[1] - weights[0], peer[1].coef_[0] / peer[0].scale_, rtol=0.02, atol=0.01)


@pytest.mark.parametrize(
    ("smallest_group", "rows_per_unit", "options", "is_kept"),
    [
        (50, 1, {}, True),
        (49, 1, {}, False),
        (50, 2, {}, False),
        (50, 1, {"blind": True}, False),
        (10, 1, {"validation": "as-given"}, True),
    ],
)
def test_a_validation_set_is_kept_if_it_has_fifty_units_in_every_group(
    smallest_group, rows_per_unit, options, is_kept, tmp_path
):
    sizes = {"train": [20] * 4, "validation": [60, 60, 60, smallest_group], "test": [10] * 4}
    groups = np.concatenate([np.repeat(range(4), counts) for counts in sizes.values()])
    table = pd.DataFrame({"label": groups // 2, "site": groups % 2, "unit": np.arange(len(groups)) // rows_per_unit})
    table["split"] = np.repeat(list(sizes), [sum(counts) for counts in sizes.values()])
    features = np.random.default_rng(0).normal(size=(len(table), 2)) + table[["label"]].to_numpy()
    run = unskew.train(table, features=features, attributes="site", unit="unit", out=tmp_path, **options)
    assert open_run(run).record.cross_validated != is_kept
    assert run.validation.n == 180 + smallest_group + (0 if is_kept else 80)


@pytest.mark.parametrize(
    ("rows", "options", "folds"), [(400, {}, 5), (1000, {}, None), (400, {"validation": "as-given"}, None)]
)
def test_folds_test_every_row_if_a_test_split_would_have_a_group_of_under_thirty(rows, options, folds, tmp_path):
    table, features = vectors(rows, agreement=0.5, seed=0)
    run = unskew.train(table, features=features, attributes="site", weight_decay=0.1, out=tmp_path, **options)
    assert open_run(run).record.settings["folds"] == folds
    assert run.test.n == (rows if folds else pytest.approx(0.2 * rows, abs=2))


@pytest.mark.parametrize(
    ("validation", "options", "fits"),
    [(60, {}, 4), (60, {"validation": "as-given"}, 1), (60, {"folds": 2}, 12), (None, {}, 24)],
)
def test_a_dry_run_counts_the_fits_that_the_run_makes(validation, options, fits, tmp_path, monkeypatch):
    """A selection is three folds and a refit. With test folds, there is one for each fold and one for all rows."""
    table, features = vectors(300, agreement=0.5, seed=0)
    table = with_splits(table, validation, 60) if validation else table
    options = {"features": features, "attributes": "site", "out": tmp_path, **options}
    estimate, calls, solve = unskew.train(table, dry_run=True, **options), [], heads.solve
    monkeypatch.setattr(heads, "solve", lambda *arguments: calls.append(1) or solve(*arguments))
    unskew.train(table, **options)
    assert estimate.fits == len(calls) == fits


def test_all_runs_the_methods_that_the_default_leaves_out(tmp_path):
    table, features = vectors(300, seed=0)
    options = {"features": features, "attributes": "site", "weight_decay": 0.1}
    run = unskew.compare(with_splits(table, 50, 50), methods="all", out=tmp_path, **options)
    others = {"erm+threshold", "logit-adjustment", "dfr", "jtt", "afr", "lff", "erase", "xrm+group-dro"}
    assert {*TWO, "group-dro+upsample", "early+balanced-adjustment", *others} <= set(run.methods)
    assert run.recommended == "balanced-adjustment"
