"""The pages of `train` and `compare`."""

import re
from types import SimpleNamespace

import pytest

from tests.reports.builders import (
    EVEN,
    EVERY_METHOD,
    GUESSING,
    NEEDS,
    SKEWED,
    Data,
    compare_record,
    saved,
    train_record,
)
from tests.reports.reader import Page, answer_of
from unskew.reports.balanced import diagnosis
from unskew.reports.page import render
from unskew.reports.selection import describe
from unskew.runs import layout

RECORD = compare_record(
    dict.fromkeys(EVERY_METHOD, SKEWED) | {"group-dro": EVEN, "dfr": (0.87,)}, recommended="group-dro", tied=["dfr"]
)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    return Page(render([saved(tmp_path_factory.mktemp("every"), RECORD)]))


def test_the_page_opens_with_the_answer_and_collapses_the_rest(page):
    answer = answer_of(RECORD)
    assert all(answer[part] in page.sections["top"] for part in ("headline", "What to do", "Where it fails"))
    assert not any("open" in own for _, own in page.elements if own.get("class") == "section")


def test_the_first_screen_names_no_flag_and_no_method_but_the_saved_one(page):
    words = re.findall(r"[\w+-]+", page.sections["top"])
    assert [word for word in words if word.startswith("--") or word in EVERY_METHOD] == ["group-dro"]


def test_the_worst_group_has_one_interval_on_the_whole_page(page_of):
    record = compare_record({"erm": (0.98, 0.8, 0.45, 0.96), "dfr": EVEN})
    assert record.results.methods["erm"].test.worst_group_interval[1] > 0.53  # corrected for four groups
    assert set(re.findall(r"45\.0% (?:\(95% interval )?(\d+\.\d–\d+\.\d)", page_of(record).text)) == {"38.3–51.9"}


def test_rows_that_selected_the_model_are_never_called_test_rows(page_of):
    page = page_of(compare_record().model_copy(update={"tested": False}))
    assert "held-out images that also chose the model, and are optimistic" in page.sections["top"]
    assert not re.search(r"\btest (image|row|group|result|metric)", page.text, re.IGNORECASE)


@pytest.mark.parametrize(
    "title",
    [
        "Worst group",
        "Accuracy by group",
        "Choice and ties",
        "Average accuracy",
        "Other selection rules",
        "The methods",
    ],
)
def test_every_method_is_listed(page, title):
    assert set(EVERY_METHOD) <= set(page.sections[title].split())


def test_the_baseline_leads_and_the_others_follow_by_validation_score(page):
    words = page.sections["Worst group"].split()
    assert [word for word in words if word in EVERY_METHOD][:3] == ["as-is", "group-dro", "dfr"]


def test_every_method_has_each_group_with_its_interval_the_weakest_first(page):
    [rows] = page.spreadsheets("accuracy-by-group-accuracy-in-every-group")
    assert [row["Group"] for row in rows[:2]] == ["sick (hospital North)", "healthy (hospital South)"]
    assert [float(row["as-is"]) for row in rows] == [0.5, 0.8, 0.96, 0.98]
    assert "sick (hospital North) n = 200 50.0% 43.1–56.9 88.0% 82.8–91.8" in page.sections["Accuracy by group"]


@pytest.mark.parametrize(
    "setting", ["τ = 1.5", "errors repeated 1,200 more times", "C = 0.3", "γ = 4, λ = 0.01", "nothing to tune"]
)
def test_settings_have_the_names_that_their_papers_use(page, setting):
    assert setting in page.sections["Choice and ties"]


def test_scores_that_came_about_differently_are_explained(page):
    text = page.sections["Choice and ties"]
    assert "jtt, afr, lff, xrm+downsample, xrm+group-dro and early+logit-adjustment were chosen without" in text
    assert "Since dfr learns from validation images, its score here is a held-out one" in text
    assert "Selection had no attributes" not in text
    assert "the loss became NaN in epoch 3" in text


def training_curves(page):
    return [image for image in page.images("image/svg") if " by epoch" in image["alt"]]


def test_methods_without_epochs_are_named_and_the_others_drawn(page):
    assert "no curve: as-is, erm+threshold, dfr and afr." in page.sections["Training curves"]
    assert len(training_curves(page)) == len(EVERY_METHOD) - 4 + 1  # and the loss


@pytest.mark.parametrize("name", NEEDS)
def test_every_method_is_described(name):
    text = describe(SimpleNamespace(method=name, description=""))
    assert len(text.split()) > 4 and text.endswith("Uses no attributes.") == (NEEDS[name] == "none")


def test_a_run_without_curves_or_rivals_has_no_empty_section(page_of):
    assert list(page_of(train_record("dfr")).sections) == [
        "top",
        "Reliance on each attribute",
        "Accuracy by group",
        "Average accuracy",
        "Confusion matrix",
        "Diagnostic accuracy",
        "Example errors",
        "Group sizes",
        "How the model was chosen",
        "Chosen settings",
        "The method",
        "Other selection rules",
        "Run it again",
        "All settings",
    ]


def test_curves_join_the_epochs_that_were_validated(tmp_path):
    run = saved(tmp_path, train_record())
    history = run.history()
    history["as-given:worst-group"] = (history["epoch"] / 10).where(history["epoch"] % 2 == 0)
    history.to_csv(tmp_path / layout.HISTORY, index=False)
    assert training_curves(Page(render([run])))[0]["alt"].endswith("goes from 20% to 80%.")


def test_a_method_that_gave_up_inferred_groups_shows_the_curve_that_chose_it(page_of):
    page = page_of(train_record("jtt", selected_on="classes", select="group-mean"))
    assert training_curves(page)[0]["alt"].startswith("Worst-class accuracy by epoch")


def test_a_blind_run_says_what_was_hidden_and_still_shows_test_groups(page_of):
    reason = "it needs attributes on the training rows, and --blind hides them"
    skipped = dict.fromkeys(["group-dro", "margin-scaling"], reason)
    methods = {"erm": SKEWED, "upsample": EVEN}
    sections = page_of(
        compare_record(methods, selected_on="inferred-groups", blind=True, balanced=(), skipped=skipped)
    ).sections
    assert "Selection had no attributes: --blind" in sections["Choice and ties"]
    assert "Its groups were inferred" in sections["Choice and ties"]
    assert "n = " not in sections["Choice and ties"]  # the inferred group's size is not known
    assert "sick (hospital North)" in sections["Accuracy by group"]
    assert "for upsample the groups were the classes" in sections["The methods"]
    assert "group-dro, margin-scaling did not run: it needs attributes" in sections["The methods"]


def test_without_attributes_there_is_no_train_like_validation(page_of):
    sections = page_of(train_record("dfr", data=Data(values=()), selected_on="classes")).sections
    assert "Selection had no attributes: none was named" in sections["Chosen settings"]
    assert "train-like" not in sections["Other selection rules"].partition("Chosen by")[2]


@pytest.mark.parametrize(("select", "rows"), [("worst-group", "n = 30"), ("accuracy", "n = 630")])
def test_a_validation_score_comes_with_the_rows_that_it_rests_on(page_of, select, rows):
    record = train_record("dfr", data=Data(sizes=(200, 200, 30, 200)), select=select)
    assert f"50.0% {rows}" in page_of(record).sections["Chosen settings"]


def test_a_method_that_only_test_data_favours_is_pointed_out_with_a_caution(page_of, page):
    passed_over = page_of(compare_record({"afr": EVEN, "dfr": SKEWED}))
    assert "afr did clearly better than dfr" in passed_over.sections["Worst group"]
    assert "clearly better" not in page.sections["Worst group"]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({}, "Worst-group accuracy train-like dfr 88.0%"),
        ({"afr": 0.99}, "Worst-group accuracy train-like afr 50.0% 43.1–56.9"),
        ({"afr": 0.99, "dfr": 0.99}, "Worst-group accuracy train-like afr and dfr –"),
    ],
)
def test_train_like_validation_names_a_winner_only_where_there_is_one(page_of, scores, expected):
    record = compare_record({"afr": SKEWED, "dfr": EVEN}, train_like=scores)
    assert expected in page_of(record).sections["Other selection rules"]


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        ([SKEWED], "a gap survives under every setting"),
        ([EVEN, SKEWED], "lie within 4.0 points"),
        ([EVEN, (0.98, 0.98, 0.68, 0.98)], "the evidence is mixed"),
        ([(0.92, 0.9, 0.85, 0.9)], "too few validation images"),
        ([GUESSING], "the diagnosis says nothing"),
    ],
)
def test_the_balanced_diagnosis(trials, expected):
    record = compare_record(balanced=trials)
    assert expected in diagnosis(record.balanced, record.data)


def test_groups_beyond_what_a_page_holds_are_counted(page_of):
    data = Data(values=tuple(f"site {number}" for number in range(100)), sizes=(12, 4, 0))
    record = compare_record({"as-is": SKEWED, "afr": SKEWED, "dfr": EVEN}, data=data)
    text = page_of(record).sections["Accuracy by group"]
    assert "the first 12 of 200 groups" in text and "The next 108" in text and "Another 80 are left out" in text
    assert "“small” has too few images" in text and "“empty” has no image" in text
