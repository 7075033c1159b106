import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import unskew
from tests.scenes import EVERY_KIND, QUICK, edited, scans
from unskew.runs.reading import open_run

SEVEN = [
    "erm",
    "upsample",
    "downsample",
    "margin-scaling",
    "group-dro",
    "margin-scaling+upsample",
    "group-dro+upsample",
]
FROZEN = QUICK | {"model": "small-cnn", "freeze": True, "learning_rate": None, "epochs": 2}


def choices(result):
    return result.recommended, result.tied, {name: (m.settings, m.validation) for name, m in result.methods.items()}


def weights(result):
    return load_file(result.folder / "model.safetensors")


def test_the_papers_methods_run_by_default_and_the_safe_one_is_recommended(comparison):
    assert set(comparison.methods) == {*SEVEN, "balanced-adjustment"}
    assert (comparison.recommended, comparison.basis) == ("balanced-adjustment", "prudence")
    for method in comparison.methods.values():
        assert method.validation_score == pytest.approx(np.mean([group.accuracy for group in method.validation.groups]))


def test_a_named_metric_recommends_the_best_validation_score(wide_comparison):
    methods, recommended = wide_comparison.methods, wide_comparison.recommended
    scores = {name: method.validation_score for name, method in methods.items()}
    assert list(methods) == EVERY_KIND and scores[recommended] == max(scores.values()) > scores["erm"]
    assert recommended not in wide_comparison.tied and wide_comparison.basis == "score"
    assert all(m.validation_score == pytest.approx(m.validation.worst_group_accuracy) for m in methods.values())


def test_the_run_folder_holds_what_is_promised_and_no_unfinished_work(comparison):
    names = {"run.json", "model.safetensors", "predictions.csv", "splits.csv", "history.csv", "report.html", "state"}
    assert {path.name for path in comparison.folder.iterdir()} == names
    assert not (comparison.folder / "state/unfinished").exists()
    record = json.loads((comparison.folder / "run.json").read_text())
    assert (record["format"], record["settings"]["epochs"], record["versions"]["torch"][:2]) == (1, 3, "2.")
    header = "path,split,unit,label,prediction,hospital,probability:healthy,probability:sick"
    assert (comparison.folder / "predictions.csv").read_text().splitlines()[0] == header


@pytest.mark.parametrize(("run", "rule"), [("comparison", "auto"), ("wide_comparison", "worst-group")])
def test_each_method_gets_the_same_epochs_and_the_chosen_one_is_its_best(run, rule, request):
    comparison = request.getfixturevalue(run)
    history = pd.read_csv(comparison.folder / "history.csv")
    assert set(history.groupby(["method", "trial"]).size()) == {3}
    for name in comparison.methods.keys() & SEVEN:
        rows, method = history[history["method"] == name], comparison.methods[name]
        best = rows.sort_values(
            [f"as-given:{rule}", "as-given:group-mean", "epoch", "trial"], ascending=[False] * 3 + [True]
        )
        assert (method.settings.trial, method.settings.epoch) == tuple(best.iloc[0][["trial", "epoch"]])
        assert method.trials == rows["trial"].nunique()


def test_audit_of_the_predictions_gives_the_recommended_models_test_figures(comparison):
    audit = unskew.audit(comparison.folder / "predictions.csv", attributes="hospital")
    test = comparison.methods[comparison.recommended].test
    assert (audit.n, audit.worst_group_interval) == (test.n, test.worst_group_interval)
    assert [group.accuracy for group in audit.groups] == [group.accuracy for group in test.groups]


def test_shuffled_test_labels_change_no_setting_epoch_or_recommendation(table, comparison, tmp_path):
    def shuffle(frame):
        test = frame["split"] == "test"
        frame.loc[test, "label"] = np.random.default_rng(0).permutation(frame.loc[test, "label"])

    other = unskew.compare(
        edited(table, "shuffled.csv", shuffle), attributes="hospital", unit="patient", out=tmp_path, **QUICK
    )
    assert choices(other) == choices(comparison)
    assert other.methods["erm"].test != comparison.methods["erm"].test
    torch.testing.assert_close(weights(other), weights(comparison), rtol=0, atol=0)


def test_other_test_images_change_no_normalisation(table, tmp_path):
    def keep_one_site(frame):
        return frame[(frame["split"] != "test") | (frame["hospital"] == "North")]

    runs = [
        unskew.train(data, attributes="hospital", method="upsample", out=tmp_path / data.stem, **FROZEN)
        for data in (table, edited(table, "one-test-site.csv", keep_one_site))
    ]
    torch.testing.assert_close(*map(weights, runs), rtol=0, atol=0)


@pytest.mark.parametrize(("validation", "select"), [("train-like", "worst-group"), ("as-given", "accuracy")])
def test_one_sweep_gives_what_a_run_under_another_criterion_would(table, comparison, tmp_path, validation, select):
    flags = {"attributes": "hospital", "unit": "patient", "validation": validation, "select": select}
    alone = unskew.train(table, method="group-dro", out=tmp_path, **flags, **QUICK)
    (kept,) = [
        s for s in comparison.methods["group-dro"].selections if (s.validation, s.select) == (validation, select)
    ]
    assert (kept.settings, kept.test_worst_group_accuracy) == (alone.settings, alone.test.worst_group_accuracy)
    assert [group.n for group in alone.validation.groups] == (
        [24, 3, 3, 24] if validation == "train-like" else [24] * 4
    )


def test_erm_is_recommended_on_an_exact_tie(tmp_path):
    result = unskew.compare(
        scans(tmp_path, {"train": (40, 8), "validation": (12, 12), "test": (10, 10)}, noise=0.01),
        attributes="hospital",
        methods=SEVEN[:3],
        select="worst-group",
        out=tmp_path / "run",
        **QUICK | {"epochs": 12},
    )
    assert {method.validation_score for method in result.methods.values()} == {1}
    assert (result.recommended, result.tied) == ("erm", ["upsample", "downsample"])


def test_three_classes_and_two_attributes(tmp_path):
    data = edited(
        scans(tmp_path, labels=["healthy", "sick", "unsure"]), "two.csv", lambda f: f.assign(age=f.index % 2 * 50)
    )
    options = {"attributes": ["hospital", "age:40"], "methods": "all", "validation": "as-given", "epochs": 1}
    result = unskew.compare(data, out=tmp_path / "run", **FROZEN | options)
    assert result.skipped["erm+threshold"] == "it needs two classes"
    assert all(len(method.test.groups) == 12 and not method.test.subgroups for method in result.methods.values())


def test_a_given_value_is_not_tuned_and_the_rest_still_is(table, tmp_path):
    result = unskew.train(table, model="mlp", epochs=1, learning_rate=0.02, out=tmp_path)
    history = pd.read_csv(result.folder / "history.csv")
    assert (set(history["learning_rate"]), history["weight_decay"].nunique(), result.trials) == ({0.02}, 2, 2)


def test_a_trial_that_diverges_ends_with_a_reason_and_the_sweep_goes_on(table, tmp_path):
    result = unskew.train(table, out=tmp_path / "some", **QUICK | {"learning_rate": [1e20, 0.05]})
    assert result.settings.learning_rate == 0.05
    assert "trial 1 (learning rate 1e+20" in result.failed_trials[0] and "NaN" in result.warnings[-1]
    with pytest.raises(unskew.UnskewError, match="lower --learning-rate"):
        unskew.train(table, out=tmp_path / "all", **QUICK | {"learning_rate": 1e20})


@pytest.mark.parametrize("rows", [33, 5])
def test_batch_norm_trains_on_an_odd_number_of_rows(table, tmp_path, rows):
    result = unskew.train(
        table, limit=rows, batch_size=32, image_size=4, out=tmp_path, **QUICK | {"model": "small-cnn"}
    )
    assert (result.failed_trials, result.test.n) == ([], 96)


def test_a_frozen_encoder_never_moves_and_a_fine_tuned_one_does(table, tmp_path):
    first = unskew.train(table, out=tmp_path / "first", **QUICK | {"model": "small-cnn", "epochs": 1})
    frozen, tuned = (
        unskew.train(table, model=first, fine_tune=tune, initial_head="zero", epochs=1, out=tmp_path / str(tune))
        for tune in (False, True)
    )
    assert open_run(frozen).record.frozen and not open_run(tuned).record.frozen
    for name in ("encoder.backbone.1.running_mean", "encoder.backbone.0.weight"):
        assert torch.equal(weights(frozen)[name], weights(first)[name])
        assert not torch.equal(weights(tuned)[name], weights(first)[name])


def test_groups_without_rows_are_named_and_those_without_training_rows_marked(table, tmp_path):
    def drop(frame):
        key = frame["split"] + frame["label"] + frame["hospital"]
        return frame[~key.isin(["trainsickNorth", "testhealthySouth"])]

    result = unskew.train(
        edited(table, "gaps.csv", drop), attributes="hospital", method="group-dro+upsample", out=tmp_path, **QUICK
    )
    assert [(group.accuracy is None, group.unseen) for group in result.test.groups] == [(0, 0), (1, 0), (0, 1), (0, 0)]
    assert any("no test rows: “healthy (hospital South)”" in warning for warning in result.warnings)


def test_the_seed_changes_the_weights_but_not_the_splits_or_the_callers_generator(table, tmp_path):
    data, state = edited(table, "unsplit.csv", lambda frame: frame.drop(columns="split")), torch.get_rng_state()
    runs = [unskew.train(data, unit="patient", seed=seed, out=tmp_path / str(seed), **QUICK) for seed in (0, 1)]
    splits = [pd.read_csv(run.folder / "splits.csv") for run in runs]
    assert splits[0].equals(splits[1]) and splits[0].groupby("unit")["split"].nunique().max() == 1
    assert not torch.equal(*(weights(run)["head.weight"] for run in runs))
    assert torch.equal(state, torch.get_rng_state())


def test_a_runs_splits_and_its_command_line_each_give_it_again(table, cli, tmp_path):
    first = unskew.train(table, attributes="hospital", unit="patient", method="upsample", out=tmp_path / "a", **QUICK)
    again = unskew.train(
        first.folder / "splits.csv", attributes="hospital", method="upsample", out=tmp_path / "b", **QUICK
    )
    rerun = cli(*open_run(first).record.command_line[1:-1], tmp_path / "c", "--json")
    assert again.test == first.test
    assert json.loads(rerun.stdout)["test"] == first.test.model_dump(mode="json")


def test_sensitivity_sets_a_threshold_that_is_saved_with_the_model(table, tmp_path):
    result = unskew.compare(
        table, methods=["erm", "upsample"], sensitivity=0.95, positive="healthy", out=tmp_path, **QUICK
    )
    assert all(0.95 <= method.validation.subgroups[0].recall < 0.98 for method in result.methods.values())
    assert result.methods["erm"].settings.threshold != 0.5
    unskew.predict(result, table, out=tmp_path / "all.csv")
    rows = (
        pd.read_csv(tmp_path / "all.csv")
        .merge(pd.read_csv(table))
        .query("split == 'validation' and label == 'healthy'")
    )
    assert (rows["prediction"] == "healthy").mean() == result.methods[result.recommended].validation.subgroups[0].recall


def test_only_every_nth_epoch_and_the_last_are_validated(table, tmp_path):
    result = unskew.train(table, validate_every=2, out=tmp_path, **QUICK)
    assert pd.read_csv(tmp_path / "history.csv")["as-given:accuracy"].notna().tolist() == [False, True, True]
    assert result.settings.epoch in (2, 3)


def test_no_images_keeps_pictures_out_of_the_run(table, comparison, tmp_path):
    unskew.train(table, attributes="hospital", no_images=True, out=tmp_path, **QUICK)
    assert not list(tmp_path.rglob("*.png")) and list(comparison.folder.rglob("*.png"))
