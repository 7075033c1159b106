import subprocess
import sys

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
from unskew.metrics.verdicts import Verdict
from unskew.reports.summary import summary

THREE = {"erm": SKEWED, "upsample": EVEN, "group-dro": EVEN}


def test_a_comparison_says_what_fails_by_how_much_and_what_to_use():
    assert summary(compare_record()) == [
        "Ordinary training (erm) fails most on the group “sick (hospital North)”.",
        "In that group it gets 100 of 200 test images correct, or 50.0% (95% interval 43.1–56.9), against 96.0% of 200 "
        "in “sick (hospital South)”.",
        "We recommend group-dro: its worst test group scores 88.0% (95% interval 82.8–92.6), 38.0 points above that "
        "of erm; on validation data it clearly beat erm.",
    ]


def test_the_users_own_model_is_the_one_whose_failure_is_told():
    what, _, advice = summary(compare_record({"as-is": SKEWED, "erm": EVEN}))
    assert what.startswith("Your model (as-is) fails most")
    assert advice.startswith("We recommend ordinary training (erm):") and advice.endswith("clearly beat as-is.")


@pytest.mark.parametrize(
    ("data", "accuracies", "expected"),
    [
        (
            Data(),
            EVEN,
            "cannot tell whether ordinary training (erm) is weaker on the group “sick (hospital North)”: its 200",
        ),
        (Data(sizes=(200, 200, 3, 200)), (0.9, 0.9, 0.67, 0.9), "only 3 test images. To find out, add test images"),
        (Data(sizes=(200, 200, 6, 200)), (0.9, 0.9, 0, 0.9), "“sick (hospital North)”: it has only 6 test images"),
        (Data(sizes=(20_000,)), (0.95,), "does about equally well on every group"),
        (
            Data(sizes=(20_000, 20_000, 4, 4)),
            (1,),
            "cannot tell whether ordinary training (erm) is weaker on the group “sick",
        ),
        (
            Data(sizes=(200, 2, 200, 200)),
            (0.95, 0.5, 0.6, 0.95),
            "clearly weak on the group “sick (hospital North)”. We cannot tell",
        ),
        (Data(sizes=(20_000,)), (0.95, 0.95, 0.92, 0.95), "is a little weaker on"),
        (Data(values=()), (0.95, 0.6), "the class “sick”. Without attributes, a weak group within a class would go"),
        (Data(sizes=(200, 0, 0, 0)), EVEN, "every test image is in “healthy (hospital North)”"),
    ],
)
def test_the_first_sentence_claims_no_more_than_the_counts_show(data, accuracies, expected):
    assert expected in summary(train_record(accuracies=accuracies, data=data))[0]


def test_the_ends_of_many_like_groups_are_not_called_a_failure():
    data = Data(values=tuple(f"site {number}" for number in range(50)), sizes=(100,))
    record = train_record(accuracies=(0.82, 0.97, *[0.9] * 98), data=data)
    low, high = record.results.test.groups[:2]
    assert low.interval[1] < high.interval[0]
    assert "We cannot tell" in summary(record)[0]


def test_images_of_few_patients_are_weaker_evidence():
    alone, shared = (train_record(accuracies=(0.9, 0.9, 0.7, 0.9), data=Data(rows_a_unit=n)) for n in (0, 40))
    assert "fails most" in summary(alone)[0]
    assert "We cannot tell" in summary(shared)[0]


@pytest.mark.parametrize(
    ("methods", "options", "expected"),
    [
        (THREE, {"tied": ["upsample"]}, "it clearly beat erm and tied with upsample."),
        (THREE, {"tied": ["erm"]}, "There is no clear winner: validation data cannot tell group-dro from erm."),
        (THREE, {"tied": ["erm", "upsample"]}, "cannot tell the 3 methods apart. The saved model is group-dro"),
        (
            THREE,
            {"recommended": "erm"},
            "keeping ordinary training (erm): on validation data no remedy clearly beat it.",
        ),
        (THREE, {"recommended": "erm", "tied": ["upsample", "group-dro"]}, "methods apart, so we recommend keeping"),
        ({"erm": EVEN, "jtt": SKEWED}, {}, "prefers jtt, but test data shows no gain"),
        ({"upsample": SKEWED, "dfr": EVEN}, {}, "erm did not run, so its gain is unknown"),
        ({"erm": EVEN, "jtt": GUESSING}, {}, "not clearly better than guessing (50%): do not rely on it"),
        (
            {"erm": GUESSING, "jtt": GUESSING},
            {"tied": ["erm"]},
            "cannot tell the 2 methods apart, and its first choice, jtt,",
        ),
    ],
)
def test_the_advice_is_as_firm_as_the_evidence(methods, options, expected):
    assert expected in summary(compare_record(methods, **options))[2]


def test_a_small_group_does_not_decide_the_gain_of_a_remedy():
    methods = {"erm": (0.9, 0.9, 1, 0.6, 0.9, 0.9), "dfr": (0.9, 0.9, 0, 0.85, 0.9, 0.9)}
    data = Data(values=("North", "South", "West"), sizes=(200, 200, 1, 200, 200, 200))
    advice = summary(compare_record(methods, data=data))[2]
    assert "scores 85.0%" in advice and "25.0 points above" in advice


def test_small_groups_do_not_make_a_good_model_look_like_guessing():
    data = Data(values=("North", "South", "West"), sizes=(200, 1, 1))
    assert "guessing" not in summary(train_record(accuracies=(0.95, 0, 0), data=data))[2]


def test_a_remedy_is_not_praised_on_test_rows_that_lack_a_class():
    what, _, advice = summary(compare_record({"erm": SKEWED, "dfr": (1,)}, data=Data(sizes=(200, 200, 0, 0))))
    assert "cannot tell" in what and "the class “sick”" in what
    assert "100.0%" not in advice and "clearly beat" not in advice and "the class “sick”" in advice


def test_many_ties_are_counted():
    methods = THREE | {"downsample": EVEN, "dfr": EVEN}
    advice = summary(compare_record(methods, tied=["upsample", "group-dro", "downsample"]))[2]
    assert advice.endswith("tied with 3 other methods.")


def test_a_lone_method_is_not_recommended():
    assert summary(train_record())[2].startswith("This run tried ordinary training (erm) alone: run unskew compare")
    assert summary(train_record(accuracies=GUESSING))[2].startswith("Do not rely on this model")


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
def test_the_advice_says_when_selection_had_no_attributes(accuracies, selected_on, select, expected):
    options = {"selected_on": selected_on, "select": select}
    for record in (
        compare_record({"erm": SKEWED, "jtt": accuracies}, **options),
        train_record("jtt", accuracies, **options),
    ):
        assert expected in summary(record)[2].lower()
        assert ("inferred" in summary(record)[2]) == ("inferred" in expected)


def test_a_method_without_attributes_that_won_on_them_needs_no_such_caveat():
    assert "attributes" not in summary(compare_record({"erm": SKEWED, "jtt": EVEN}))[2]


@pytest.mark.parametrize(
    ("data", "accuracies", "expected"),
    [
        (
            Data(),
            SKEWED,
            "Within a class, accuracy depends on hospital: in the class “sick”, hospital “North” is 46.0 points (95%",
        ),
        (Data(), EVEN, "Within a class, there is too little data to say whether accuracy depends on hospital"),
        (Data(sizes=(5000,)), (0.9,), "Within a class, any gap by hospital is within the tolerance"),
        (Data(sizes=(20, 20, 10, 10)), (1, 0.8, 0.5, 0.9), "Those two groups are of different classes; within a class"),
        (Data(sizes=(5000,)), (0.9, 0.9, 0.6, 0.6), "Those two groups are of different classes; within a class, any"),
        (Data(), GUESSING, "Do not rely on this model"),
        (Data(values=()), EVEN, "Name a column that you suspect with --attribute"),
    ],
)
def test_an_audits_advice_follows_its_verdict(data, accuracies, expected):
    assert summary(audit_record(accuracies, data=data))[2].startswith(expected)


def with_verdict(record, verdict):
    verdicts = [Verdict(attribute="hospital", verdict=verdict, gap=0.04, interval=(0.01, 0.07))]
    return record.model_copy(update={"results": record.results.model_copy(update={"verdicts": verdicts})})


def test_a_gap_that_only_pooled_groups_show_opens_the_audit():
    assert summary(with_verdict(audit_record(EVEN), "gap"))[0].startswith("The model’s accuracy depends on hospital")


def test_a_weak_group_that_no_verdict_explains_is_not_waved_through():
    what, _, advice = summary(with_verdict(audit_record(SKEWED), "no-gap"))
    assert "fails most" in what and "no one attribute explains that gap" in advice


def test_an_audit_speaks_of_test_rows_only_where_it_had_them():
    assert "200 test rows" in summary(audit_record())[1]
    assert "200 rows" in summary(audit_record(split=None))[1]


def test_discovery_leads_with_its_first_slice_and_counts_the_other_confirmed_ones():
    what, how_much, advice = summary(discover_record((True, True, False)))
    assert what == (
        "The model fails on a slice of the class “sick”, where hospital is more often “South”, and on 1 other slice."
    )
    assert "40 held-out images" in how_much and "40.0% (95% interval 26.3–55.4), against 85.0% of 200" in how_much
    assert "--attribute slice" in advice


@pytest.mark.parametrize(
    ("confirmed", "errors", "reason", "caution"),
    [((False, False), 60, "2 slices were proposed", "a small one"), ((), 3, "are not concentrated", "so few errors")],
)
def test_finding_nothing_is_not_called_proof(confirmed, errors, reason, caution):
    what, how_much, advice = summary(discover_record(confirmed, errors=errors))
    assert what.startswith("Nothing was found") and reason in what
    assert f"{errors} errors on 801 validation images" in how_much
    assert advice.startswith("Do not take that as proof") and caution in advice


@pytest.mark.parametrize(
    ("auroc", "expected"),
    [
        (0.85, "learned more slowly"),
        (0.65, "only a little more slowly"),
        (0.55, "hardly more slowly"),
        (0.4, "no more slowly"),
        (None, "we cannot say"),
    ],
)
def test_pretraining_reads_its_auroc_soberly(auroc, expected):
    assert expected in summary(pretrain_record(auroc=auroc))[1]


def test_narrow_draws_change_the_next_step():
    assert "--model" in summary(pretrain_record())[2]
    assert "higher --floor" in summary(pretrain_record(effective_size=0.03))[2]


def test_the_terminals_modules_load_no_heavy_library():
    code = (
        "import sys, unskew.reports.summary, unskew.reports.compared_methods, unskew.reports.wording;"
        "print(*{'torch', 'matplotlib', 'jinja2'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
