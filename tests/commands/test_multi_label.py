import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import unskew
from tests.reports.reader import answer_of
from tests.scenes import QUICK
from unskew.cli.app import app
from unskew.runs.reading import open_run

NAMES = ["Edema", "mass"]  # one sorts before its "not" class, and one after
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random((600, 2)) < [0.4, 0.3]
VIEW = np.where(RANDOM.random(600) < np.where(TRUTH[:, 0], 0.85, 0.15), "AP", "PA")  # a shortcut for Edema alone
X = np.c_[TRUTH, 3 * (VIEW == "AP")] + RANDOM.normal(scale=0.5, size=(600, 3))
MASKED = RANDOM.random(600) < 0.2
FRAME = pd.DataFrame({"Edema": TRUTH[:, 0] * 1, "view": VIEW, "patient": np.arange(600) // 2}).assign(
    mass=np.where(MASKED, RANDOM.choice(["", "-1"], 600), (TRUTH[:, 1] * 1).astype(str))
)
OPTIONS = {"features": X, "attributes": "view", "unit": "patient", "weight_decay": 0.003}
SPLIT = FRAME.assign(split=np.repeat(["train", "validation", "test"], [380, 100, 120]))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("findings")
    methods = ["erm", "erm+threshold", "upsample"]
    return unskew.compare(FRAME, label=NAMES, methods=methods, validation="as-given", out=out, **OPTIONS)


def predictions(run):
    return pd.read_csv(run.folder / "predictions.csv")


def test_each_finding_is_scored_on_its_known_rows_with_its_own_groups_and_reliance(run):
    test, rows = run.methods[run.recommended].test, predictions(run).query("split == 'test'")
    known = rows.dropna(subset="label:mass")
    assert [one.n for one in test.labels.values()] == [len(rows), len(known)] and len(known) < len(rows)
    assert rows["label:mass"].isna().tolist() == MASKED[rows["path"]].tolist()
    aurocs = [
        roc_auc_score(part[f"label:{n}"], part[f"probability:{n}"])
        for n, part in zip(NAMES, (rows, known), strict=True)
    ]
    assert test.macro_auroc == pytest.approx(np.mean(aurocs)) and min(aurocs) > 0.8
    assert test.worst_group_accuracy == min(g.accuracy for one in test.labels.values() for g in one.groups)
    erm = run.methods["erm"].test.labels
    assert [erm[name].reliance[0].verdict for name in NAMES] == ["relies", "too-little-data"]
    assert len({one.threshold for one in run.methods["erm+threshold"].settings.values()}) == 2
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "view [evidence of reliance]: For Edema." in answer_of(open_run(run).record)["What it relies on"]
    assert "<h2>mass</h2>" in page


def test_a_finding_gets_the_head_that_a_run_on_its_known_rows_alone_would_give(tmp_path):
    options = OPTIONS | {"method": "upsample"}
    alone = unskew.train(SPLIT, label="mass", map="mass:blank=drop,-1=drop", out=tmp_path / "a", **options)
    both = unskew.train(SPLIT, label=NAMES, out=tmp_path / "b", **options)
    inputs = torch.tensor(X, dtype=torch.float32)
    expected = unskew.load(alone)(inputs).softmax(dim=1)[:, 1]
    torch.testing.assert_close(unskew.load(both)(inputs).sigmoid()[:, 1], expected, atol=0.05, rtol=0)


def test_the_run_predict_onnx_and_audit_agree(run, tmp_path):
    rows, columns = predictions(run), [f"probability:{name}" for name in NAMES]
    result = unskew.predict(run, features=X, out=tmp_path / "all.csv")
    table = pd.read_csv(result.file, keep_default_na=False)
    np.testing.assert_allclose(table[columns].iloc[rows["path"]], rows[columns], atol=1e-5)
    assert result.counts == {name: table["prediction"].str.contains(name).sum() for name in NAMES}
    audit, test = unskew.audit(run.folder / "predictions.csv", attributes="view"), run.methods[run.recommended].test
    for name in NAMES:
        assert [g.accuracy for g in audit.labels[name].groups] == [g.accuracy for g in test.labels[name].groups]
        assert audit.labels[name].reliance[0].interval == pytest.approx(test.labels[name].reliance[0].interval)
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("torch", minversion="2.9")
    session = onnxruntime.InferenceSession(unskew.export(run, out=tmp_path / "model.onnx").file)
    probabilities, logits = session.run(None, {"features": X.astype("float32")})
    assert ["|".join(np.array(NAMES)[row]) for row in logits > 0] == table["prediction"].tolist()
    np.testing.assert_allclose(probabilities, table[columns], atol=1e-5)


def test_lists_of_findings_in_any_spelling_read_like_columns():
    def sizes(frame, **options):
        found = unskew.inspect(frame.assign(split=np.tile(["train", "validation", "test"], 200)), features=X, **options)
        return found.classes, {group.label: group.n for group in found.splits["train"].groups}

    columns = sizes(pd.DataFrame(np.where(TRUTH, "Yes", "no"), columns=NAMES), label=NAMES)
    assert columns[1]["mass"] == TRUTH[::3, 1].sum() and columns[1]["not Edema"] == (~TRUTH[::3, 0]).sum()
    for separator in ("|", " | ", "; ", ","):
        cells = [separator.join(np.array(NAMES)[row]) or "No Finding" for row in TRUTH]
        cells[:30] = [cell.upper() for cell in cells[:30]]
        cells[0] += f"{separator}Hernia"  # too rare to train on
        assert sizes(pd.DataFrame({"label": cells}), multi_label=True) == columns
    cells[0], cells[3] = "", "mass?"
    names, masked = sizes(pd.DataFrame({"label": cells}), multi_label=True, findings=["MASS", "edema"])
    assert names == NAMES[::-1] and [masked[n] + masked[f"not {n}"] for n in NAMES] == [199, 198]


def test_a_folds_labels_change_none_of_its_predictions_and_masked_rows_are_predicted_too(tmp_path):
    options = OPTIONS | {"label": NAMES, "methods": ["erm", "group-dro"], "folds": 3}
    run = unskew.compare(FRAME, out=tmp_path / "a", **options)
    before = predictions(run)
    own = before["fold"] == 1
    changed = FRAME.assign(fold=before["fold"], Edema=np.where(own, 1 - FRAME["Edema"], FRAME["Edema"]))
    after = predictions(unskew.compare(changed, out=tmp_path / "b", **options))
    assert before.filter(like="probability")[own].equals(after.filter(like="probability")[own])
    assert roc_auc_score(TRUTH[MASKED, 1], before["probability:mass"][MASKED]) > 0.8
    assert [one.n for one in run.cross_validation.recommended.labels.values()] == [600, (~MASKED).sum()]


@pytest.mark.parametrize("folds", [None, 3])
def test_one_network_learns_all_findings_and_methods_that_cannot_share_it_are_skipped(table, tmp_path, folds):
    frame = pd.read_csv(table).drop(columns="split", errors="ignore")
    north = (frame["hospital"] == "North").astype(int).astype(str)
    frame = frame.assign(sick=frame["label"] == "sick", north=north.mask(north.index % 3 == 0, ""))
    options = QUICK | {"label": ["sick", "north"], "attributes": [], "root": table.parent, "folds": folds, "epochs": 3}
    run = unskew.compare(frame, out=tmp_path, **options)
    assert list(run.methods) == ["erm", "balanced-adjustment"] and "separate network" in run.skipped["upsample"]
    assert run.methods["erm"].test.labels["north"].auroc > 0.95
    assert len({(one.trial, one.epoch) for one in run.methods["erm"].settings.values()}) == 1
    if not folds:
        rows = predictions(run).set_index("path").filter(like="probability")
        again = pd.read_csv(unskew.predict(run, table, out=tmp_path / "all.csv").file).set_index("path")
        np.testing.assert_allclose(again.loc[rows.index, rows.columns], rows, atol=1e-4)
        assert unskew.compare(frame, out=tmp_path, resume=True, **options) == run


def test_audit_takes_a_score_and_a_threshold_per_finding_and_gates_on_the_worst(tmp_path):
    FRAME.assign(a=X[:, 0], b=X[:, 1]).to_csv(tmp_path / "scores.csv", index=False)
    flags = "--label Edema --label mass --score a --score b --threshold 0.5 --threshold 0.9 --attribute view"
    words = ["audit", str(tmp_path / "scores.csv"), *flags.split(), "--min-worst-group", "0.7"]
    result = CliRunner().invoke(app, [*words, "--json"])
    found = json.loads(result.stdout)
    assert result.exit_code == 1 and [one["passed"] for one in found["labels"].values()] == [True, False]
    assert found["labels"]["mass"]["accuracy"] == np.mean(((X[:, 1] >= 0.9) == TRUTH[:, 1])[~MASKED])
    assert "mass is a label" in CliRunner().invoke(app, [*words, "--attribute", "mass"]).stderr
    assert "mass: Failed" in CliRunner().invoke(app, [*words, "--out", str(tmp_path / "run")]).stdout


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"mass": "maybe"}, {}, "each must be 1, 0, or blank"),
        ({"mass": np.where(TRUTH[:, 1], "1", "")}, {}, "no negative rows.*mass:blank=0"),
        ({"mass": np.arange(600) == 7}, {}, '"mass" has no positive row in the'),
        ({}, {"attributes": "mass"}, "mass is a label"),
        (
            {},
            {"label": "view", "multi_label": True, "findings": "APP", "attributes": []},
            "--finding APP is not in view",
        ),
        ({}, {"findings": "Edema"}, "--finding chooses among"),
    ],
)
def test_mistakes_are_refused_before_training(columns, options, message, tmp_path):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.train(FRAME.assign(**columns), out=tmp_path / "run", **OPTIONS | {"label": NAMES} | options)
    assert not (tmp_path / "run").exists()
