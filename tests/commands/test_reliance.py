"""Reliance, continuous attributes, pooled values and parts of columns, through the public functions."""

import html
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import unskew
from tests.reports.reader import answer_of
from unskew.reports.contents import answer
from unskew.runs.reading import open_run


def clinic(rows=400, seed=0, classes=("sick", "well")):
    """Return a table in which the view goes with the label, and features that show the view better than the label."""
    generator = np.random.default_rng(seed)
    label = generator.integers(len(classes), size=rows)
    is_ap = (label == 0) ^ (generator.random(rows) < 0.25)
    frame = pd.DataFrame({"label": np.take(classes, label), "view": np.where(is_ap, "AP", "PA")})
    frame = frame.assign(age=generator.uniform(20, 90, rows).round(1), patient=np.arange(rows) // 2)
    features = generator.normal(size=(rows, 4)) + np.c_[np.eye(3)[label], 5 * is_ap]
    return frame, features.astype(np.float32)


def page_of(result):
    return html.unescape((result.folder / "report.html").read_text(encoding="utf-8"))


@pytest.fixture(scope="module", params=[("sick", "well"), ("sick", "unclear", "well")], ids=["two", "three"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    frame, features = clinic(900, classes=request.param)
    frame.loc[::15, "age"] = np.nan
    frame.to_csv(folder / "my scans.csv", index=False)
    np.save(folder / "features.npy", features)
    options = {"attributes": ["view", "age"], "unit": "patient", "methods": ["erm", "upsample"], "epochs": 5}
    options |= {"validation": "as-given", "select": "worst-group"}
    options["min_group"] = 3  # so that the groups in which the view misleads take part in the selection
    return unskew.compare(folder / "my scans.csv", features=folder / "features.npy", out=folder / "run", **options)


def test_a_run_opens_with_its_reliance_and_shows_the_remedy_beside_it(run):
    strongest = run.methods["erm"].test.reliance[0]
    assert (strongest.attribute, strongest.verdict) == ("view", "relies")
    page = page_of(run)
    assert page.index("trained model appears to rely on “view”") < page.index("Where it fails")
    if run.methods["erm"].test.positive:  # with two classes, upsampling wins on this data
        [after] = [
            row
            for row in run.methods["upsample"].test.reliance
            if (row.attribute, row.label) == ("view", strongest.label)
        ]
        shift = after.shift if after.value == strongest.value else 1 - after.shift
        assert shift < strongest.shift and f"the {strongest.shift:.1%} of pairs above becomes {shift:.1%}" in page
    assert page.index("<h2>Accuracy by each attribute") < page.index("<h2>Accuracy by group")
    assert "not proof" in page and "Always answering" in page


def test_an_audit_of_a_run_s_predictions_gives_the_run_s_table(run):
    audit = unskew.audit(run.folder / "predictions.csv", attributes=["view", "age"], min_group=3)
    own = run.methods[run.recommended].test
    assert {row.value for row in own.reliance if row.attribute == "age"} == {None} | {
        group.attributes["age"] for group in own.groups
    }
    assert (audit.reliance, audit.groups) == (own.reliance, own.groups)
    assert (audit.auroc_interval, audit.brier) == (own.auroc_interval, pytest.approx(own.brier))
    rebanded = unskew.audit(run.folder / "predictions.csv", attributes=["age:50"])
    assert {group.attributes["age"] for group in rebanded.groups} == {"<50", "50+", "(missing)"}


def test_too_little_data_on_one_split_gives_the_command_with_folds(run):
    record = open_run(run).record
    assert "age [cannot tell]" in answer_of(record)["What it relies on"]
    assert shlex.split(answer(record).next_step[-1].text) == [
        *record.command_line[:-2],
        "--folds",
        "5",
        "--out",
        f"{run.folder}-folds",
    ]
    assert not answer(record.model_copy(update={"settings": {"folds": 5}})).next_step


def test_an_audit_takes_a_continuous_attribute_as_it_is(cli, tmp_path):
    frame, features = clinic()
    frame = frame.assign(score=1 / (1 + np.exp(-features[:, 0] - (frame["age"] - 55) / 15)))
    frame.to_csv(tmp_path / "scores.csv", index=False)
    found = unskew.audit(frame, score="score", positive="sick", attributes=["view", "age"])
    trends = [row for row in found.reliance if row.value is None]
    assert len(trends) == 2
    for row in trends:
        own = frame[frame["label"] == row.label]
        assert (row.attribute, row.value, row.verdict) == ("age", None, "relies")
        assert row.shift == pytest.approx(0.5 + stats.somersd(own["age"], own["score"]).statistic / 2)
    view = found.by_attribute[0]
    assert [group.n for group in view.groups] == frame.groupby(["label", "view"]).size().tolist()
    flags = ["--score", "score", "--positive", "sick", "--attribute", "view", "--attribute", "age"]
    printed = cli("audit", tmp_path / "scores.csv", *flags).stdout
    assert "age [evidence of reliance]" in printed and "cannot tell" in printed and "--folds" not in printed
    assert printed.index("by view alone") < printed.index("Accuracy of the model")


def test_a_score_that_is_high_at_both_ends_of_a_number_relies_on_it():
    age = np.repeat(np.arange(20, 80), 10)
    frame = pd.DataFrame({"label": np.arange(600) % 2, "age": age, "score": np.abs(age - 49.5) / 30})
    strongest, *rest = unskew.audit(frame, score="score", attributes="age").reliance
    assert (strongest.value, strongest.verdict) == ("40 to <59", "relies") and strongest.shift < 0.01
    assert [row.shift for row in rest if row.value is None] == pytest.approx([0.5, 0.5])


def test_an_audit_without_scores_says_why_it_has_no_reliance_table(tmp_path):
    frame = clinic(60)[0].assign(prediction="sick")
    found = unskew.audit(frame, attributes=["view"], out=tmp_path)
    assert found.reliance == [] and found.auroc is None
    assert "needs scores" in found.reliance_note and "Give the scores with" in page_of(found)


def test_the_estimator_takes_a_continuous_attribute():
    frame, features = clinic()
    fitted = unskew.RobustClassifier(method="erm", epochs=3).fit(features, frame["label"], attributes=frame[["age"]])
    validation = fitted.results_.methods["erm"].validation
    assert [row.attribute for row in validation.reliance if row.value is None] == ["age"] * 2
    assert len(validation.groups) == 6


def groups_in(split, frame, *attributes, **options):
    found = unskew.inspect(frame, features=np.zeros((len(frame), 2)), attributes=list(attributes), **options)
    return {value for group in found.splits[split].groups if group.n for value in group.attributes.values()}


def with_values(train, test):
    splits = [("train", "validation")[row // 2 % 2] for row in range(len(train))] + ["test"] * len(test)
    return pd.DataFrame({"x": [*train, *test], "split": splits, "label": np.arange(len(splits)) % 2})


def test_test_rows_do_not_move_the_bands():
    for test in (range(40), range(500, 900)):
        assert groups_in("train", with_values(range(100), test), "x") == {"<33", "33 to <66", "66+"}


def test_numbers_that_are_codes_stay_categories():
    frame = with_values([*range(30)] * 12, range(30))
    assert len(groups_in("test", frame, "x")) == 3
    assert len(groups_in("test", frame, "x:.+")) == 30
    assert len(groups_in("test", frame.rename(columns={"x": "hospital"}), "hospital")) == 30


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ("abcd" * 10 + "eeff", "aeZ" + "X" * 10, {"a", "(other)", "X"}),  # X is an external site
        ("abcd" * 10 + "eeff", "e" * 50, {"(other)"}),  # test rows do not make a value common
        ("abc" * 10 + "eeff", "aefYZ", {"a", "e", "f", "(other)"}),  # nor give the training rows a sixth value
        ("abc" * 10 + "eeff", "aef", {"a", "e", "f"}),
        ("abcde" * 10 + "ff", "af", {"a", "f"}),
        ("abcdef" * 4, "af", {"a", "f"}),
    ],
)
def test_rare_values_are_pooled_only_among_many(train, test, expected):
    assert groups_in("test", with_values(train, test), "x") == expected


def test_an_attribute_can_be_a_part_of_a_column():
    paths = [f"site{row % 3}/scanner{'AB'[row % 2]}/{row}.png" for row in range(12)] + ["loose.png"]
    frame = pd.DataFrame({"path": paths, "label": [*"aabb" * 3, "a"], "prediction": "a"})
    found = unskew.audit(frame, attributes=[r"path:site\d+", r"path:scanner(?P<scanner>\w)"])
    values = {one.attribute: [own.attributes[one.attribute] for own in one.subgroups] for one in found.by_attribute}
    assert values == {r"path:site\d+": ["(missing)", "site0", "site1", "site2"], "scanner": ["(missing)", "A", "B"]}
    with pytest.raises(unskew.UnskewError, match="matches no cell of path"):
        unskew.audit(frame, attributes=[r"path:ward\d+"])
