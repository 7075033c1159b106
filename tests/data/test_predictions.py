import pandas as pd
import pytest

from tests.data.builders import INPUTS, judged
from unskew.errors import UnskewError


def table(**columns):
    return pd.DataFrame(columns)


def test_a_score_at_the_threshold_predicts_the_positive_class():
    scored = table(label=["sick", "well", "well"], p=[0.5, 0.49, 0.8])
    assert judged(scored, score="p", positive="sick").predictions.tolist() == ["sick", "well", "sick"]
    assert judged(scored, score="p", positive="sick", threshold=0.8).predictions.tolist() == ["well", "well", "sick"]


def test_the_positive_class_is_stated_and_can_be_set(said):
    assert judged(INPUTS / "clean.csv", score="score").positive == "sick"
    assert 'Taking score as the score of "sick"' in said()
    assert judged(INPUTS / "clean.csv", positive="healthy").positive == "healthy"


def test_logits_need_a_threshold():
    logits = table(label=[0, 1], p=[-2.0, 0.3])
    with pytest.raises(UnskewError, match=r"runs from -2 to 0\.3.*--threshold 0"):
        judged(logits, score="p")
    assert judged(logits, score="p", threshold=0).predictions.tolist() == ["0", "1"]


def test_a_score_beside_predictions_does_not_replace_them():
    rows = judged(table(label=[0, 1], prediction=[1, 0], p=[-5, 5]), prediction="prediction", score="p")
    assert (rows.predictions.tolist(), rows.scores.tolist()) == (["1", "0"], [-5, 5])


def test_a_score_that_is_text_is_named_with_its_line():
    with pytest.raises(UnskewError, match='line 18: "pending" in score is not a number'):
        judged(INPUTS / "score-is-text.csv", score="score")
    assert len(judged(INPUTS / "score-is-text.csv", score="score", map=["score:pending=drop"]).labels) == 59


def test_predictions_are_spelled_as_the_labels_are():
    assert judged(table(label=["True", "False"], prediction=["TRUE", "false"])).predictions.tolist() == [
        "True",
        "False",
    ]


def test_markup_in_labels_and_attributes_stays_as_typed():
    rows = judged(INPUTS / "markup.csv", attributes=["hospital"], positive="=1+1")
    assert rows.labels.value_counts().to_dict() == {"<b>x</b>": 40, "=1+1": 20}
    assert "$5 $6" in set(rows.attributes["hospital"])


def test_positive_merges_the_rest_in_labels_and_predictions_alike():
    rows = judged(table(label=["a", "b", "c|a"], prediction=["b", "c", "a"]), positive="a")
    assert (rows.labels.tolist(), rows.predictions.tolist()) == (["a", "not a", "a"], ["not a", "not a", "a"])


def test_three_classes_have_no_positive_one():
    assert judged(table(label=list("abc"), prediction=list("abb"))).positive is None


def test_labels_of_one_class_can_be_judged():
    assert judged(table(label=[0, 0], prediction=[0, 1])).positive == "1"
    assert judged(table(label=[0, 0], p=[0.1, 0.9]), score="p", positive="1").predictions.tolist() == ["0", "1"]


def test_a_table_with_splits_is_judged_on_its_test_rows_and_says_so(said):
    splits = ["train", "train", "val", "Test", "test"]
    rows = judged(table(label=list("xyxyx"), prediction=[None, None, "x", "x", "x"], split=splits))
    assert (rows.split, rows.labels.tolist(), rows.train_labels.tolist()) == ("test", ["y", "x"], ["x", "y"])
    assert "its 2 test rows (of 5) are evaluated" in said()


def test_other_rows_than_test_are_judged_only_when_named():
    frame = table(label=list("xyx"), prediction=list("xyy"), split=["train", "val", "val"])
    with pytest.raises(UnskewError, match=r"no test rows.*--where split=val"):
        judged(frame)
    assert judged(frame, where=["split=val"]).labels.tolist() == ["y", "x"]


def test_a_runs_own_predictions_bring_their_units_and_scores():
    chances = {"probability:cat": [0.9, 0.4], "probability:dog": [0.1, 0.6]}
    frame = table(unit=["007", "7"], label=["cat", "dog"], prediction=["cat", "dog"], **chances)
    rows = judged(frame, positive="cat")
    assert (rows.units.tolist(), rows.scores.tolist()) == (["007", "7"], [0.9, 0.4])
    assert judged(frame, score="probability:cat").positive == "cat"
    with pytest.raises(UnskewError, match='is the score of "cat", and --positive names "dog"'):
        judged(frame, score="probability:cat", positive="dog")


def test_a_prediction_that_is_no_label_is_warned_of(said):
    judged(table(label=list("xyx"), prediction=["x", "y", "error"]))
    assert 'row 3: prediction has "error", which no label has' in said()


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({"prediction": [0.2, 0.9, 0.4]}, {}, "holds scores such as .* Try --score prediction"),
        ({"prediction": [0, 1, 1]}, {}, "No value of prediction .* is a label"),
        ({"prediction": ["x", None, "x"]}, {}, "row 2: prediction is blank"),
        ({"guess": list("xyx")}, {}, 'no column "prediction"'),
        ({"prediction": list("xyx")}, {"threshold": 0.5}, "--threshold needs scores"),
        ({"label": list("xyz"), "p": [0, 1, 1]}, {"score": "p"}, "Name that class with --positive"),
        ({"label": list("xxx"), "p": [0, 1, 1]}, {"score": "p"}, "Say which class the scores are for"),
    ],
)
def test_predictions_that_cannot_be_judged_say_why(columns, flags, message):
    with pytest.raises(UnskewError, match=message):
        judged(table(**{"label": list("xyx")} | columns), **flags)


def test_a_score_that_is_named_after_the_negative_class_does_not_turn_another_score_around():
    scored = table(label=["sick", "healthy"], old=[0.9, 0.1], p_healthy=[0.1, 0.9], p_sick=[0.9, 0.1])
    assert judged(scored, score=["old", "p_sick"]).predictions.tolist() == ["sick", "healthy"]
    with pytest.raises(UnskewError, match="score the same class"):
        judged(scored, score=["old", "p_healthy"])
