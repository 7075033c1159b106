"""An attribute from a few answers: `annotate`, and training on a column that is mostly blank."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import unskew
from tests import scenes
from unskew import UnskewError

SITES = ["North", "South"]


@pytest.fixture(scope="module")
def rows():
    """Vectors whose site follows the label in 95% of the training rows, and in half of the test rows."""
    train, test = scenes.vectors(1500, seed=0, agreement=0.95), scenes.vectors(1000, seed=1, agreement=0.5)
    frame = pd.concat([train[0].assign(split="train"), test[0].assign(split="test")], ignore_index=True)
    frame.loc[:299, "split"] = "validation"
    return frame, np.concatenate([train[1], test[1]])


def annotated(rows, ask=None, **options):
    frame, features = rows
    data = unskew.Data(features, frame["label"], split=frame["split"])
    ask = ask or (lambda asked: frame["site"][asked])
    return unskew.annotate(data, **{"attribute": "site", "values": SITES, "ask": ask, **options})


def worst_true_group(run, rows, method=None):
    frame, features = rows
    data = unskew.Data(features, frame["label"], attributes=frame["site"], split=frame["split"])
    return unskew.audit(data, model=run).worst_group_accuracy


def test_a_hundred_answers_correct_a_model_as_the_full_column_does(rows):
    frame, features = rows
    asked = []
    annotation = annotated(rows, lambda positions: asked.extend(positions) or frame["site"][positions])
    assert len(set(asked)) == len(asked) == annotation.answered == 100
    assert "test" not in set(frame["split"][asked])
    assert annotation.accuracy_interval[0] < 0.977 < annotation.accuracy_interval[1]  # Φ(2) is the best possible
    assert annotation.association == pytest.approx(0.93, abs=0.04)

    run = unskew.compare(annotation.data)
    full = unskew.compare(unskew.Data(features, frame["label"], attributes=frame["site"], split=frame["split"]))
    assert full.methods["erm"].test.worst_group_accuracy < 0.5
    assert worst_true_group(run, rows) > full.methods[full.recommended].test.worst_group_accuracy - 0.08
    [inferred] = run.inferred
    assert (inferred.answered, inferred.estimated_test_rows, inferred.accuracy) == (100, 1000, annotation.accuracy)
    assert {group.attributes["site"] for group in run.methods["erm"].test.groups} == set(SITES)
    assert "figures by group are estimates" in run._repr_html_()


def partly(frame, share=0.05):
    is_answered = np.random.default_rng(0).random(len(frame)) < np.where(frame["split"] == "test", share, 3 * share)
    return frame.assign(site=frame["site"].where(is_answered))


def test_an_inferred_value_never_passes_as_an_answer_and_test_rows_inform_none(rows, tmp_path):
    frame, features = partly(rows[0]), rows[1]
    changed, is_test = frame.copy(), frame["split"] == "test"
    changed.loc[is_test, "label"] = frame["label"][is_test].to_numpy()[::-1]
    changed.loc[is_test, "site"] = frame["site"][is_test].map({"North": "South", "South": "North"})
    saved = []
    for name, table in (("as given", frame), ("changed", changed)):
        run = unskew.train(table, features=features, attributes="site", method="upsample", out=tmp_path / name)
        saved.append(pd.read_csv(run.folder / "splits.csv"))
    assert saved[0]["site"].equals(frame["site"].astype(saved[0]["site"].dtype))
    is_blank = frame["site"].isna()
    assert saved[0]["inferred:site"][is_blank].equals(saved[1]["inferred:site"][is_blank])
    assert (saved[0]["inferred:site"] == rows[0]["site"]).mean() > 0.93


def test_the_estimator_infers_blanks_too(rows):
    frame, features = partly(rows[0])[:1500], rows[1][:1500]
    estimator = unskew.RobustClassifier().fit(features, frame["label"], attributes=frame["site"])
    assert estimator.results_.inferred[0].answered == frame["site"].count()
    assert worst_true_group(estimator, rows) > 0.7


@pytest.mark.parametrize(
    ("change", "options", "values"),
    [
        (partly, {"map": "site:blank=unknown site"}, {*SITES, "unknown site"}),
        (lambda frame: frame.assign(site=np.where(frame.index % 4, "", "ruler")), {}, {"ruler", "(missing)"}),
    ],
)
def test_a_blank_that_means_something_stays_a_value(change, options, values, rows, tmp_path):
    run = unskew.train(change(rows[0]), features=rows[1], attributes="site", out=tmp_path / "run", **options)
    assert not run.inferred and {group.attributes["site"] for group in run.test.groups} == values


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda asked: np.random.default_rng(asked[0]).choice(SITES, len(asked)), "no better than chance"),
        (lambda asked: ["North"] * len(asked), "There is no answer “South”"),
        (lambda asked: [None] * len(asked), "There is no answer “North” or “South”"),
    ],
)
def test_answers_that_allow_no_inference_are_reported_and_correct_nothing(answer, said, rows):
    annotation = annotated(rows, answer)
    assert not annotation.beats_chance and annotation.association is None and said in " ".join(annotation.warnings)
    assert "cannot be inferred" in annotation._repr_html_()
    run = unskew.compare(annotation.data)
    assert not run.inferred and run.selected_on != "attributes"
    assert any("no model is corrected for it" in text for text in run.warnings)


def test_the_command_that_it_ends_with_runs_and_positions_are_those_of_the_table(rows, cli, tmp_path):
    frame = rows[0].assign(keep=np.where(rows[0].index % 5, "yes", "no"))
    options = {"attribute": "site", "values": "north, south", "where": "keep=yes", "out": tmp_path / "a run"}
    annotation = unskew.annotate(frame, features=rows[1], ask=lambda asked: frame["site"][asked], budget=60, **options)
    saved = pd.read_csv(annotation.folder / "splits.csv").dropna(subset="site")
    assert len(saved) == 60 and saved["site"].tolist() == saved["original:site"].str.lower().tolist()
    done = cli(*shlex.split(annotation.command)[1:], "--out", tmp_path / "compared", "--json")
    assert json.loads(done.stdout)["inferred"][0]["answered"] == 60


def test_answers_survive_a_failure_and_a_cut_line_and_even_overwrite(rows, tmp_path):
    frame, calls = rows[0], []

    def fails_in_the_third_round(asked):
        calls.append(asked)
        return frame["site"][asked] if len(calls) != 3 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        annotated(rows, fails_in_the_third_round, out=tmp_path)
    with (tmp_path / "answers.jsonl").open("a") as log:
        log.write('\n{"answers": {"row 7": "No')
    resumed = annotated(rows, fails_in_the_third_round, out=tmp_path)
    assert calls[3] == calls[2] and len(calls) == 6
    assert resumed.data.attributes.equals(annotated(rows).data.attributes)
    with pytest.raises(UnskewError, match='holds answers about "site"'):
        annotated(rows, attribute="ward", out=tmp_path)
    assert annotated(rows, budget=20, out=tmp_path, overwrite=True).answered == 20
    assert len(list(tmp_path.glob("answers*.jsonl"))) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": ["North"]}, "2 to 29 values"),
        ({"values": ["North", "north"]}, "repeat one"),
        ({"values": "North,,South"}, "cannot be blank"),
        ({"attribute": None}, "--attribute is needed"),
        ({"ask": lambda asked: ["West"] * len(asked)}, '"West" is not one of the values'),
        ({"ask": lambda asked: ["North"]}, "given 20 rows and returned 1"),
        ({"by_words": True}, "Leave one out"),
    ],
)
def test_a_mistake_gives_one_clear_error(options, message, rows):
    with pytest.raises(UnskewError, match=message):
        annotated(rows, **options)


class Tints:
    """Stands for the image-text model: a text with "red" or "blue" in it fits the images of that tint."""

    def __init__(self, *_):
        pass

    def similarities(self, images, texts):
        pixels = np.stack([images.read(row, 8) for row in range(len(images))]).mean(axis=(1, 2)) / 255
        redness = np.array([("red colour" in text) - ("blue colour" in text) for text in texts])
        noise = np.random.default_rng(0).normal(0, 1e-3, (len(pixels), len(texts)))
        return (np.outer(pixels[:, 0] - pixels[:, 2], redness) + 0.3 * redness + noise).astype(np.float32)


def test_answers_by_words_are_marked_as_model_labelled_and_the_user_can_correct_them(table, tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.commands.annotate.ImageTextModel", Tints)
    options = {"attribute": "tint", "values": "red colour,blue colour", "model": "small-cnn", "out": tmp_path / "run"}
    annotation = unskew.annotate(table, by_words=True, budget=80, **options)
    saved = pd.read_csv(annotation.folder / "splits.csv").dropna(subset="tint")
    assert (annotation.answered, annotation.model_labelled, set(saved["answered_by:tint"])) == (80, 80, {"model"})
    assert ((saved["tint"] == "red colour") == (saved["hospital"] == "North")).all()
    run = unskew.train(annotation.folder / "splits.csv", attributes="tint", out=tmp_path / "trained", **scenes.QUICK)
    assert "80 are model-labelled" in (run.folder / "report.html").read_text()

    corrected = unskew.annotate(table, ask=lambda asked: ["blue colour"] * len(asked), budget=300, **options)
    assert (corrected.model_labelled, corrected.counts["red colour"]) == (0, 0)


def test_without_the_text_model_by_words_says_how_to_get_it(table, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.models.hub.cached_file", lambda *_: None)
    monkeypatch.setattr("unskew.models.hub.is_reachable", lambda _: False)
    done = cli("annotate", table, "--attribute=tint", "--values=red,blue", "--by-words", "--out", tmp_path / "run")
    assert done.exit_code == 2 and "hf download google/siglip" in done.stderr and "--by-words" in done.stderr
    assert not (tmp_path / "run").exists()


def test_scan_names_what_goes_with_each_class_and_reports_suggest_annotate(table, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.runs.encoding.ImageTextModel", Tints)
    monkeypatch.setattr("unskew.server.app.serve", lambda *_: None)
    scanned = cli("scan", table, "--describe", "--model=mlp", "--out", tmp_path / "scan")
    words = json.loads((tmp_path / "scan/run.json").read_text())["results"]["words"]
    assert words == {"healthy": ["red colour"], "sick": ["blue colour"]}
    flags = [f"--{key}={value}".replace("_", "-") for key, value in scenes.QUICK.items()]
    trained = cli("train", table, *flags, "--epochs=1", "--out", tmp_path / "train")
    for number, done in enumerate((scanned, trained)):
        [line] = [line for line in done.stdout.splitlines() if "unskew annotate" in line]
        suggested = cli(*shlex.split(line)[1:], "--model=mlp", "--out", tmp_path / str(number))
        assert suggested.exit_code == 0, suggested.stderr
