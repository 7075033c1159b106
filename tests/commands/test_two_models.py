"""`audit` with two models, and results at an external site."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import unskew
from tests.reports.reader import Page
from tests.scenes import embeddings
from unskew.settings import AuditSettings

ROW = np.arange(400)
SICK, AP = ROW % 2 == 1, ROW // 2 % 2 == 1
NOISE = np.random.default_rng(0).uniform(-0.15, 0.15, 400)
MISSED = SICK & AP & (ROW < 160)  # the old model misses 40 of the 100 sick AP rows
TABLE = pd.DataFrame(
    {
        "label": SICK.astype(int),
        "view": np.where(AP, "AP", "PA"),
        "old": np.where(SICK & ~MISSED, 0.8, 0.2) + NOISE,
        "new": np.where(SICK, 0.8, 0.2) + NOISE,
    }
)
BOTH = {"score": ["old", "new"], "attributes": "view"}


def by_name(audit):
    return {(one.metric, one.label, *one.attributes.values()): one for one in audit.differences}


def page_of(run):
    return Page((run.folder / "report.html").read_text(encoding="utf-8"))


def test_each_model_has_the_results_of_its_own_audit():
    both = unskew.audit(TABLE, **BOTH)
    for found, column in ((both, "old"), (both.second, "new")):
        alone = unskew.audit(TABLE, score=column, attributes="view")
        assert found.model == column and (alone.second, alone.differences) == (None, [])
        assert found.model_copy(update={"model": None, "second": None, "differences": []}) == alone


def test_the_differences_show_where_the_second_model_gains(tmp_path):
    audit = unskew.audit(TABLE, **BOTH, out=tmp_path / "run")
    found = by_name(audit)
    gain = found["sensitivity", None, "AP"]
    assert (gain.n, gain.first, gain.second, gain.verdict) == (100, 0.6, 1, "second-better")
    assert found["accuracy", "1", "AP"].p_value == gain.p_value
    assert found["accuracy", None].difference == pytest.approx(0.1)
    assert found["specificity", None].verdict == "no-difference"
    assert found["auroc", None, "AP"].first == pytest.approx(roc_auc_score(SICK[AP], TABLE["old"][AP]))
    assert by_name(unskew.audit(TABLE, score=["new", "old"]))["auroc", None].verdict == "first-better"
    sections = page_of(audit).sections
    assert "“new” is clearly better in overall accuracy" in sections["top"]
    assert "Sensitivity for “view AP” n = 100 60.0% 100.0% +40.0 points" in sections["The two models compared"]
    assert "the model “new”" in sections["Gaps in accuracy"]


def test_few_patients_or_few_rows_cannot_tell():
    few_patients = unskew.audit(TABLE.assign(patient=ROW // 80), **BOTH, unit="patient")
    few_rows = unskew.audit(TABLE[:8], **BOTH)
    assert {one.verdict for one in few_patients.differences + few_rows.differences} == {"too-little-data"}


def test_a_threshold_serves_both_models_or_one_each():
    assert unskew.audit(TABLE, **BOTH, threshold=0.99).second.accuracy == 0.5
    each = unskew.audit(TABLE, score=["new", "new"], threshold=[0.99, 0.5])
    assert (each.model, each.accuracy, each.second.model, each.second.accuracy) == ("new ≥ 0.99", 0.5, "new ≥ 0.5", 1)


def test_two_columns_of_predictions_compare_three_classes():
    labels = np.array(["a", "b", "c"])[ROW % 3]
    table = pd.DataFrame({"label": labels, "one": labels, "two": np.where(labels == "c", "a", labels)})
    found = by_name(unskew.audit(table, prediction=["one", "two"]))
    assert [found["accuracy", label].difference for label in "abc"] == [0, 0, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": ["old", "new", "view"]}, "two at a time"),
        ({"score": ["old", "OLD"]}, "two different columns"),
        ({"score": ["old", "new"], "prediction": "label"}, "once for each model"),
        ({"score": "old", "threshold": [0.3, 0.4]}, "more --threshold values than models"),
        ({"score": ["old", "newer"]}, 'no column "newer"'),
    ],
)
def test_models_that_cannot_be_compared_are_refused(options, message):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.audit(TABLE, **options)


LOGITS = np.linspace(-4, 4, 400)
SCALES = pd.DataFrame({"label": (LOGITS > 1) * 1, "logit": LOGITS, "probability": 1 / (1 + np.exp(-LOGITS))})
SCALES["percent"] = 100 * SCALES["probability"]


@pytest.mark.parametrize(("other", "threshold"), [("logit", 0), ("percent", 50)])
def test_one_model_on_two_scales_does_not_differ_from_itself(other, threshold):
    audit = unskew.audit(SCALES, score=["probability", other], threshold=threshold)
    assert audit.accuracy == audit.second.accuracy == 0.875
    assert {difference.verdict for difference in audit.differences} == {"no-difference"}


@pytest.mark.parametrize(("other", "threshold"), [("probability", 0.5), ("percent", 0)])
def test_any_other_threshold_for_two_scales_is_refused(other, threshold):
    with pytest.raises(unskew.UnskewError, match=r"different scales.*one --threshold for each"):
        unskew.audit(SCALES, score=["logit", other], threshold=threshold)


def test_the_settings_of_one_model_are_stored_as_before():
    stored = {"score": "old", "prediction": None, "threshold": 0.4}
    assert stored.items() <= AuditSettings(**stored).model_dump(mode="json").items()


def test_the_command_prints_both_models_and_fails_if_either_does(cli, tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    flags = [tmp_path / "a.csv", "--score", "new", "--score", "old", "--attribute", "view", "--min-worst-group", 0.9]
    done = cli("audit", *flags)
    assert done.exit_code == 1
    assert all(text in " ".join(done.stdout.split()) for text in ("“new”: Passed", "“old”: Failed", "First is better"))
    result = json.loads(cli("audit", *flags, "--json").stdout)
    assert (result["passed"], result["second"]["passed"], result["second"]["accuracy"]) == (True, False, 0.9)


SITES = TABLE.assign(place=np.where(ROW < 200, "B", "A"), split=np.where(ROW < 200, "test", "validation"))


def test_an_audit_shows_validation_rows_beside_an_external_site(tmp_path):
    audit = unskew.audit(SITES, score="old", attributes="place", out=tmp_path / "run")
    assert (audit.external.test, audit.accuracy, audit.validation.accuracy) == (["B"], 0.8, 1)
    text = page_of(audit).sections["Internal and external results"]
    assert "Internal validation rows, place A External test rows, place B" in text
    assert "Accuracy 100.0% 98.1–100.0 80.0% 73.9–85.0" in text


def test_validation_rows_without_scores_do_not_stop_the_audit():
    audit = unskew.audit(SITES.assign(old=SITES["old"].where(ROW < 200)), score="old", attributes="place")
    assert (audit.accuracy, audit.validation) == (0.8, None) and "no internal results" in audit.warnings[-1]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (SITES, {"attributes": "view"}),
        (SITES.assign(place=np.where(ROW < 201, "B", "A")), {"attributes": "place"}),
        (SITES.assign(place=np.where(ROW < 200, "B", "")), {"attributes": "place"}),
        (TABLE.assign(partition=ROW // 200), {"split": "partition:test=1"}),
    ],
)
def test_shared_values_blanks_and_numbered_splits_are_no_external_site(table, options):
    assert unskew.audit(table, score="old", **options).external is None


def test_training_says_which_rows_chose_the_model(tmp_path):
    features, labels, _ = embeddings(300, correlation=0.85, seed=0)
    table = pd.DataFrame({"label": labels, "place": np.array(["A", "B", "C"])[np.arange(300) % 3]})
    run = unskew.train(table, features=features, split="place:test=C", out=tmp_path / "a")
    assert (run.external.train, run.external.test, run.test.n) == (["A", "B"], ["C"], 100)
    text = page_of(run).sections["Internal and external results"]
    assert "Internal cross-validation, place A and B" in text and "optimistic" in text
    options = {"split": "place:test=C,validation=B", "validation": "as-given"}
    run = unskew.train(table, features=features, out=tmp_path / "b", **options)
    assert "Other site validation rows, place B" in page_of(run).sections["Internal and external results"]


def test_several_attributes_are_compared_alone_and_together():
    table = TABLE.assign(sex=np.where(ROW < 80, "F", "M"))
    found = by_name(unskew.audit(table, score=["old", "new"], attributes=["view", "sex"]))
    gains = [found["sensitivity", None, *values].difference for values in (["AP"], ["F"], ["M"], ["AP", "F"])]
    assert gains == pytest.approx([40 / 100, 20 / 40, 20 / 160, 20 / 20])
