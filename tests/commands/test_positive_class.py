"""Which class is the positive one, and which class or finding a column of scores belongs to."""

import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from tests.scenes import QUICK, edited

IS_FIRST = np.arange(400) % 4 == 0
LESIONS = pd.DataFrame({"label": np.where(IS_FIRST, "melanoma", "nevus")})
FEATURES = np.random.default_rng(0).normal(size=(400, 2)) + IS_FIRST[:, None]


def scored(first, second, column):
    """Return a table whose column scores the first class perfectly."""
    return pd.DataFrame({"label": np.where(IS_FIRST, first, second), column: 0.1 + 0.8 * IS_FIRST})


@pytest.mark.parametrize(
    ("first", "second", "column"),
    [
        ("melanoma", "nevus", "p_melanoma"),
        ("melanoma", "nevus", "MelanomaScore"),
        ("melanoma", "nevus", "p_not_nevus"),
        ("Lung opacity", "Mass", "prob_lung_opacity"),
        ("normal", "abnormal", "p_normal"),
        ("abnormal", "normal", "p_abnormal"),
        ("No Finding", "Finding", "p_no_finding"),
        ("0", "1", "proba_0"),
        ("1", "0", "model_0"),
        ("yes", "no", "score_no_flips"),
        ("Effusion", "No Finding", "score"),
        ("COVID", "non-COVID", "score"),
        ("sick", "well", "score"),
    ],
)
def test_a_score_belongs_to_the_class_that_its_name_or_the_labels_show(first, second, column):
    audit = unskew.audit(scored(first, second, column), score=column)
    assert (audit.positive, audit.auroc, audit.accuracy) == (first, 1, 1)


def test_a_score_that_is_named_after_one_of_many_classes_sets_it_against_the_rest():
    audit = unskew.audit(scored("mass", np.resize(["cyst", "scar", "clear"], 400), "p_mass"), score="p_mass")
    assert (audit.positive, audit.auroc) == ("mass", 1)


@pytest.mark.parametrize("classes", [("melanoma", "nevus"), ("2", "1"), ("benign", "normal")])
def test_a_score_of_an_unknown_class_is_refused(classes):
    with pytest.raises(unskew.UnskewError, match=f"--positive {classes[0]}"):
        unskew.audit(scored(*classes, "score"), score="score")
    assert unskew.audit(scored(*classes, "score"), score="score", positive=classes[0]).auroc == 1


def test_a_positive_class_that_contradicts_the_name_of_the_score_is_refused():
    with pytest.raises(unskew.UnskewError, match='p_nevus is the score of "nevus"'):
        unskew.audit(scored("nevus", "melanoma", "p_nevus"), score="p_nevus", positive="melanoma")


def test_sensitivity_needs_to_know_the_positive_class(tmp_path):
    options = {"features": FEATURES, "sensitivity": 0.95, "epochs": 2, "out": tmp_path}
    with pytest.raises(unskew.UnskewError, match="--positive melanoma or --positive nevus"):
        unskew.train(LESIONS, **options)
    melanoma, _ = unskew.train(LESIONS, positive="melanoma", **options).validation.groups
    assert melanoma.accuracy >= 0.95


def test_the_estimator_does_not_protect_a_class_because_it_sorts_last():
    classifier = unskew.RobustClassifier("erm", sensitivity=0.95, epochs=2)
    for labels in (LESIONS["label"], np.where(IS_FIRST, "cancer", "normal")):
        with pytest.raises(unskew.UnskewError, match="Give positive="):
            classifier.fit(FEATURES, labels)
    classifier.set_params(positive="melanoma").fit(FEATURES, LESIONS["label"])
    assert classifier.results_.methods["erm"].validation.groups[0].accuracy >= 0.95


def test_weights_with_one_output_need_to_know_the_positive_class(table, tmp_path):
    renamed = edited(table, "lesions.csv", lambda rows: rows.replace({"sick": "melanoma", "healthy": "nevus"}))
    state = unskew.load(unskew.train(renamed, out=tmp_path / "erm", **QUICK | {"epochs": 1})).state_dict()
    torch.save({name: value[:1] if "head." in name else value for name, value in state.items()}, tmp_path / "one.pt")
    with pytest.raises(unskew.UnskewError, match=r"has one output.*--positive melanoma"):
        unskew.train(renamed, method="as-is", model="mlp", weights=tmp_path / "one.pt", out=tmp_path / "own")


@pytest.mark.parametrize(("positive", "title"), [(None, "Recall of melanoma"), ("melanoma", "Sensitivity")])
def test_a_report_says_sensitivity_only_of_a_class_that_is_known_to_be_positive(tmp_path, positive, title):
    unskew.audit(LESIONS.assign(prediction="nevus"), positive=positive, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [name for name in ("Recall of melanoma", "Sensitivity") if f">{name}<" in page] == [title]


FINDINGS = pd.DataFrame({"Lung opacity": np.arange(200) % 2, "Rib fracture": np.arange(200) // 2 % 2})


def macro_auroc(opacity, fracture, *, swapped):
    table = FINDINGS.assign(**{opacity: FINDINGS["Lung opacity"], fracture: FINDINGS["Rib fracture"]})
    scores = [fracture, opacity] if swapped else [opacity, fracture]
    return unskew.audit(table, label=list(FINDINGS), score=scores).macro_auroc


@pytest.mark.parametrize("columns", [("p_lung_opacity", "p_rib_fracture"), ("LungOpacity", "rib-fracture.score")])
def test_scores_meet_their_findings_by_name_in_any_spelling(columns):
    assert macro_auroc(*columns, swapped=True) == 1


@pytest.mark.parametrize("columns", [("p_opacity", "p_frac"), ("p_lung_opacity", "second")])
def test_scores_are_paired_in_order_only_if_their_names_allow_it(columns):
    assert macro_auroc(*columns, swapped=False) == 1
    with pytest.raises(unskew.UnskewError, match="stands in the place of"):
        macro_auroc(*columns, swapped=True)
