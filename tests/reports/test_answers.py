import subprocess
import sys
from dataclasses import replace

import pytest

from tests.reports.builders import (
    EVEN,
    GUESSING,
    SKEWED,
    Data,
    audit_record,
    compare_record,
    discover_record,
    pretrain_record,
    train_record,
)
from tests.reports.reader import answer_of
from unskew.metrics.verdicts import Verdict

THREE = {"erm": SKEWED, "upsample": EVEN, "group-dro": EVEN}
ADVICE, RELIANCE, FAILURE = "What to do", "What it relies on", "Where it fails"
REMEDY, LIMITS = "What the remedy gains and costs", "What the data cannot tell"
SICK_NORTH = "images labelled “sick” with hospital “North”"


def whole_answer(record):
    return " ".join(answer_of(record).values())


def test_a_comparison_says_what_is_wrong_what_to_do_and_what_that_gains_and_costs():
    answer = answer_of(compare_record())
    assert (
        answer["headline"]
        == f"The ordinarily trained model appears to rely on “hospital”. It fails most on {SICK_NORTH}."
    )
    assert answer[ADVICE].startswith("Use the corrected model that this run saved (method: group-dro).")
    assert answer[FAILURE].startswith(
        f"Of the {SICK_NORTH}, the ordinarily trained model gets 100 of 200 correct, "
        "or 50.0% (95% interval 43.1–56.9). "
        "For comparison, of the images labelled “sick” with hospital “South”, it gets 192 of 200 correct"
    )
    assert answer[REMEDY].startswith(
        "The weakest group gains 38.0 points, more than chance explains. The largest loss in any group is 6.0 points, "
        "and overall accuracy rises by 9.2 points."
    )
    assert "All test images (n = 800) 81.0% (78.1–83.6) 90.2% (88.0–92.1) +9.2 points" in answer[REMEDY]


def test_a_shift_is_called_evidence_and_is_traced_to_the_training_rows():
    text = answer_of(compare_record())[RELIANCE]
    assert text.startswith(
        "hospital [evidence of reliance]: Among images labelled “sick”, the ordinarily trained model gives those with "
        "hospital “South” higher scores for “sick” than those with “North”."
    )
    assert "93% of the images labelled “sick” have hospital “South”, against 5% of those with another" in text
    assert "evidence of reliance, not proof" in text


def test_a_shift_that_training_could_not_have_taught_is_not_called_reliance():
    answer = answer_of(compare_record(data=Data(train_sizes=(300,))))
    assert "scores images differently depending on “hospital”" in answer["headline"]
    assert "hospital [scores differ]" in answer[RELIANCE] and "may simply be harder" in answer[RELIANCE]


@pytest.mark.parametrize(
    ("size", "verdict", "headline"),
    [(15, "cannot tell", "The data cannot tell whether"), (2000, "no sign of reliance", "shows no sign of relying")],
)
def test_only_enough_images_clear_an_attribute(size, verdict, headline):
    answer = answer_of(train_record(accuracies=(0.9,), data=Data(sizes=(size,))))
    assert answer[RELIANCE].startswith(f"hospital [{verdict}]") and headline in answer["headline"]


def test_a_remedy_that_costs_much_or_still_fails_is_not_recommended_without_saying_so():
    advice = answer_of(compare_record({"erm": SKEWED, "dfr": (0.85, 0.9, 0.7, 0.9)}))[ADVICE]
    assert "First weigh its cost" in advice and f"weakest on {SICK_NORTH}, with 70.0% correct" in advice


def test_a_gain_on_few_images_could_be_chance():
    record = compare_record({"erm": (1, 0.8, 0.6, 1), "dfr": (0.9,)}, data=Data(sizes=(200, 200, 10, 200)))
    assert "gains 30.0 points, though that could be chance" in answer_of(record)[REMEDY]


def test_a_patient_in_two_splits_is_the_first_thing_after_the_headline():
    warning = "Unit 5 is in train and in test, so results will look better than they are."
    assert list(answer_of(compare_record(warnings=[warning])))[:2] == ["headline", "Take care"]


def test_the_users_own_model_is_the_one_whose_failure_is_told():
    answer = answer_of(compare_record({"as-is": SKEWED, "erm": EVEN}))
    assert answer["headline"].startswith("Your model appears to rely")
    assert answer[ADVICE].startswith("Use the retrained model") and "clearly beat your model" in answer[ADVICE]


@pytest.mark.parametrize(
    ("data", "accuracies", "headline", "doubt"),
    [
        (Data(), EVEN, "too few images to tell", f"Whether it is weaker on {SICK_NORTH} (176 correct of only 200"),
        (Data(sizes=(200, 200, 3, 200)), (0.9, 0.9, 0.67, 0.9), "too few images to tell", "only 3 images"),
        (Data(sizes=(200, 200, 6, 200)), (0.9, 0.9, 0, 0.9), "too few images to tell", "0 correct of only 6 images"),
        (Data(sizes=(20_000,)), (0.95,), "does about equally well on every group", "anything else"),
        (Data(sizes=(20_000, 20_000, 4, 4)), (1,), "too few images to tell", "weaker on images labelled “sick”"),
        (Data(sizes=(200, 2, 200, 200)), (0.95, 0.5, 0.6, 0.95), f"clearly weak on {SICK_NORTH}", "only 2 images"),
        (Data(sizes=(200, 200, 12, 200)), (1, 1, 0, 1), "fails most", f"Exactly how well it does on {SICK_NORTH}"),
        (Data(sizes=(20_000,)), (0.95, 0.95, 0.92, 0.95), "is a little weaker on", "anything else"),
        (Data(values=()), (0.95, 0.6), "fails most on images labelled “sick”.", "no attribute was examined"),
        (Data(sizes=(200, 0, 0, 0)), EVEN, "too few images to tell", "labelled “sick”: none were evaluated"),
    ],
)
def test_the_headline_claims_no_more_than_the_counts_show(data, accuracies, headline, doubt):
    answer = answer_of(train_record(accuracies=accuracies, data=data))
    assert headline in answer["headline"] and doubt in answer[LIMITS]


def test_the_ends_of_many_like_groups_are_not_called_a_failure():
    data = Data(values=tuple(f"site {number}" for number in range(50)), sizes=(100,))
    record = train_record(accuracies=(0.82, 0.97, *[0.9] * 98), data=data)
    low, high = record.results.test.groups[:2]
    assert low.interval[1] < high.interval[0]
    assert "too few images to tell" in answer_of(record)["headline"]


def test_images_of_few_patients_are_weaker_evidence():
    alone, shared = (train_record(accuracies=(0.9, 0.9, 0.7, 0.9), data=Data(rows_a_unit=n)) for n in (0, 40))
    assert "fails most" in answer_of(alone)["headline"]
    assert "fails most" not in answer_of(shared)["headline"] and "from 5 patients" in answer_of(shared)[LIMITS]


@pytest.mark.parametrize(
    ("methods", "options", "expected"),
    [
        (THREE, {"tied": ["upsample"]}, "it clearly beat the ordinarily trained model"),
        (THREE, {"tied": ["erm"]}, "as a precaution. The validation images show no clear winner"),
        (THREE, {"recommended": "erm"}, "Keep the ordinarily trained model: no remedy clearly beat it"),
        (THREE, {"recommended": "erm", "tied": ["upsample"]}, "trained model: there is no clear winner"),
        ({"erm": EVEN, "jtt": SKEWED}, {}, "The test images show no gain for the weakest group, so confirm it"),
        ({"upsample": SKEWED, "dfr": EVEN}, {}, "Ordinary training did not run, so the gain over it is unknown"),
        ({"erm": EVEN, "jtt": GUESSING}, {}, "not clearly better than guessing (50%)"),
        ({"erm": GUESSING, "jtt": GUESSING}, {"tied": ["erm"]}, "Do not rely on the saved model (jtt) yet"),
    ],
)
def test_the_advice_is_as_firm_as_the_evidence(methods, options, expected):
    assert expected in answer_of(compare_record(methods, **options))[ADVICE]


def test_a_small_group_does_not_decide_the_gain_of_a_remedy():
    methods = {"erm": (0.9, 0.9, 1, 0.6, 0.9, 0.9), "dfr": (0.9, 0.9, 0, 0.85, 0.9, 0.9)}
    data = Data(values=("North", "South", "West"), sizes=(200, 200, 1, 200, 200, 200))
    assert "The weakest group gains 25.0 points" in answer_of(compare_record(methods, data=data))[REMEDY]


def test_small_groups_do_not_make_a_good_model_look_like_guessing():
    data = Data(values=("North", "South", "West"), sizes=(200, 1, 1))
    assert "guessing" not in whole_answer(train_record(accuracies=(0.95, 0, 0), data=data))


def test_a_remedy_is_not_praised_on_test_rows_that_lack_a_class():
    answer = answer_of(compare_record({"erm": SKEWED, "dfr": (1,)}, data=Data(sizes=(200, 200, 0, 0))))
    assert answer[REMEDY] == "There are too few test images to tell whether it is better."
    assert "clearly beat" not in answer[ADVICE] and "labelled “sick”" in answer[ADVICE]
    assert "labelled “sick”: none were evaluated" in answer[LIMITS]


def test_a_lone_method_is_not_recommended():
    assert answer_of(train_record())[ADVICE].startswith("Compare the remedies")
    assert answer_of(train_record(accuracies=GUESSING))[ADVICE].startswith("Do not rely on the saved model")


@pytest.mark.parametrize("accuracies", [EVEN, GUESSING])
@pytest.mark.parametrize(
    ("selected_on", "select", "expected"),
    [
        ("inferred-groups", "worst-group", "without attributes, using only inferred groups"),
        ("inferred-groups", "worst-class", "without attributes, using only the classes"),
        ("classes", "worst-group", "without attributes, using only the classes"),
        ("inferred-groups", "accuracy", "without attributes"),
    ],
)
def test_the_answer_says_when_selection_had_no_attributes(accuracies, selected_on, select, expected):
    options = {"selected_on": selected_on, "select": select}
    for record in (
        compare_record({"erm": SKEWED, "jtt": accuracies}, **options),
        train_record("jtt", accuracies, **options),
    ):
        assert expected in answer_of(record)[LIMITS]
        assert ("inferred" in whole_answer(record)) == ("inferred" in expected)


def test_a_method_without_attributes_that_won_on_them_needs_no_such_caveat():
    assert "without attributes" not in whole_answer(compare_record({"erm": SKEWED, "jtt": EVEN}))


@pytest.mark.parametrize(
    ("data", "accuracies", "verdict", "advice"),
    [
        (Data(), SKEWED, "accuracy differs", "Report accuracy by group, not only overall"),
        (Data(), EVEN, "cannot tell", "Gather more images of the smallest groups"),
        (Data(sizes=(5000,)), (0.9,), "no gap in accuracy", "Look at other attributes"),
        (Data(sizes=(20, 20, 10, 10)), (1, 0.8, 0.5, 0.9), "cannot tell", "its gap is between different classes"),
        (Data(sizes=(5000,)), (0.9, 0.9, 0.6, 0.6), "no gap in accuracy", "its gap is between different classes"),
        (Data(), GUESSING, "cannot tell", "Do not rely on this model"),
    ],
)
def test_without_scores_an_audit_judges_by_accuracy(data, accuracies, verdict, advice):
    answer = answer_of(audit_record(accuracies, data=replace(data, has_scores=False)))
    assert answer[RELIANCE].startswith(f"hospital [{verdict}]") and advice in answer[ADVICE]


def test_an_audit_without_attributes_asks_for_one():
    assert answer_of(audit_record(EVEN, data=Data(values=())))[ADVICE].startswith("Name an attribute")


def with_verdict(record, verdict):
    verdicts = [Verdict(attribute="hospital", verdict=verdict, gap=0.04, interval=(0.01, 0.07))]
    return record.model_copy(update={"results": record.results.model_copy(update={"verdicts": verdicts})})


def test_a_gap_that_only_pooled_groups_show_opens_the_audit():
    headline = answer_of(with_verdict(audit_record(EVEN), "gap"))["headline"]
    assert headline.startswith("The accuracy of the model depends on “hospital”")


def test_a_weak_group_that_no_verdict_explains_is_not_waved_through():
    answer = answer_of(with_verdict(audit_record(SKEWED, data=Data(has_scores=False)), "no-gap"))
    assert "fails most" in answer["headline"] and "no one attribute explains its gap" in answer[ADVICE]


def test_an_audit_speaks_of_test_images_only_where_it_had_them():
    assert "All test images (n = 800)" in whole_answer(audit_record())
    unsplit = whole_answer(audit_record(split=None))
    assert "test images" not in unsplit and "were used in training" in unsplit


def test_discovery_leads_with_its_first_slice_and_counts_the_other_confirmed_ones():
    answer = answer_of(discover_record((True, True, False)))
    assert answer["headline"] == (
        "The model fails on a set of similar images labelled “sick”, where hospital is more often “South”. "
        "It also fails on 1 other set."
    )
    assert (
        "40 held-out images of this set, accuracy is 40.0% (95% interval 26.3–55.4), against 85.0%" in answer["slice-1"]
    )
    assert "slice-2" in answer and "slice-3" not in answer


@pytest.mark.parametrize(
    ("confirmed", "errors", "reason", "caution"),
    [((False, False), 60, "2 sets were suspected", "a small one"), ((), 3, "are not concentrated", "so few errors")],
)
def test_finding_nothing_is_not_called_proof(confirmed, errors, reason, caution):
    what, how_much, limit = answer_of(discover_record(confirmed, errors=errors)).values()
    assert what.startswith("Nothing was found") and reason in what
    assert f"{errors} errors on 801 validation images" in how_much
    assert "Do not take this as proof" in limit and caution in limit


@pytest.mark.parametrize(
    ("auroc", "expected"),
    [
        (0.85, "learned more slowly"),
        (0.65, "only a little more slowly"),
        (0.55, "hardly more slowly"),
        (0.4, "no more slowly"),
        (None, "Whether the slowly learned images"),
    ],
)
def test_pretraining_reads_its_auroc_soberly(auroc, expected):
    assert expected in whole_answer(pretrain_record(auroc=auroc))


def test_narrow_draws_change_the_next_step():
    assert "starting from this encoder" in answer_of(pretrain_record())[ADVICE]
    assert "higher floor" in answer_of(pretrain_record(effective_size=0.03))[ADVICE]


def test_the_terminals_modules_load_no_heavy_library():
    code = "import sys, unskew.cli.printing;print(*{'torch', 'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
