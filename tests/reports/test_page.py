"""The other kinds of page, and what holds of them all."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from tests.reports.builders import (
    EVEN,
    HOSTILE,
    Data,
    audit_record,
    compare_record,
    discover_record,
    in_memory,
    pretrain_record,
    saved,
    train_record,
)
from tests.reports.reader import Page, answer_of
from unskew.data.checks import warn_of_leaks
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings
from unskew.reports.curves import draw_chart
from unskew.reports.page import notebook_html, render
from unskew.reports.plots import Chart, Line, Stroke
from unskew.reports.wording import file_name
from unskew.runs.reading import open_run

WITH_PICTURES = [compare_record, train_record, pretrain_record, discover_record]


def test_an_audit_gives_its_scope_its_gate_and_its_verdicts(page_of):
    sections = page_of(audit_record(passed=False)).sections
    assert "Only the table’s 800 test rows were evaluated." in sections["Accuracy by group"]
    assert "Failed: the worst group, “sick (hospital North)”, is below the required 80%" in sections["top"]
    assert "hospital gap +46.0 points" in sections["Gaps in accuracy"]
    assert "In the class “sick”, “North” (200 rows) scores below “South”" in sections["Gaps in accuracy"]
    assert "hospital North n = 400 200" in sections["Diagnostic accuracy"]
    assert "50.0% 43.1–56.9" in sections["Diagnostic accuracy"]  # Wilson's interval for 100 of 200


def test_pretraining_shows_speeds_spectrum_draws_and_extremes(page_of):
    page = page_of(pretrain_record())
    assert "aligned (n = 100) conflicting (n = 100)" in page.sections["Learning speed"]
    assert (len(page.plots()), len(page.images("image/png"))) == (5, 12)
    assert "unskew compare DATA --model" in page.sections["What to run next"]


def test_pretraining_without_attributes_has_one_curve(page_of):
    text = page_of(pretrain_record(data=Data(values=()), auroc=None)).sections["Learning speed"]
    assert "all images (n = 100)" in text and "conflicting" not in text


def test_only_a_confirmed_slice_has_a_section(page_of):
    sections = page_of(discover_record()).sections
    assert "slice-1 confirmed p < 0.001 The slice n = 40 40.0% 26.3–55.4" in sections["Slices"]
    assert "slice-2 unconfirmed p = 0.600" in sections["Slices"]
    assert "In 70.0% of them, hospital is “South”, against 10.0%" in sections["slice-1, in the class “sick”"]
    assert "slice-2" in sections["Not confirmed"]
    assert "--attribute slice" in sections["What to run next"]


@pytest.mark.parametrize("confirmed", [(), (False,)])
def test_no_remedy_is_offered_for_nothing(page_of, confirmed):
    assert "--attribute slice" not in page_of(discover_record(confirmed)).text


def test_pretraining_runs_share_their_plots(page_of):
    page = page_of(pretrain_record(sampler="uniform"), pretrain_record())
    assert len(page.plots()) == 5
    assert "run-1: aligned run-1: conflicting run-2: aligned run-2: conflicting" in page.sections["Learning speed"]
    assert "Warnings" not in page.sections


def test_speeds_on_different_scales_are_not_laid_over_each_other(page_of):
    page = page_of(pretrain_record(temperature=0.5), pretrain_record(temperature=0.1))
    assert page.sections["Learning speed"].count("Mean learning speed") == 2


def test_runs_of_every_kind_stand_side_by_side(page_of):
    other = Data(values=("East", "West"), fingerprint="0" * 16)
    records = compare_record(warnings=["Mind this."]), audit_record(EVEN, data=other), discover_record()
    sections = page_of(*records).sections
    assert all(answer_of(record)["headline"] in sections["top"] for record in records)
    assert "did not use the same data" in sections["Warnings"] and "run-1: Mind this." in sections["Warnings"]
    assert all(name in sections["Worst group"] for name in ("run-1: erm", "run-1: group-dro", "run-2"))
    assert "sick (hospital East) n = 200 88.0%" in sections["Accuracy by group"]
    assert "slice-1 confirmed" in sections["run-3: unskew discover on my scans.csv"]


def test_runs_of_one_name_are_told_apart(tmp_path):
    first, second = (saved(tmp_path / parent / "run", audit_record()) for parent in "ab")
    assert "a/run b/run a/run (2)" in Page(render([first, second, first])).sections["top"]


def test_a_report_needs_a_run():
    with pytest.raises(UnskewError, match="at least one run"):
        render([])


def test_a_run_gives_the_same_page_twice(tmp_path):
    run = saved(tmp_path, train_record())
    assert render([run]) == render([run])


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/me/scans.csv", "scans.csv"),
        (r"C:\me\scans.csv", "scans.csv"),
        ("me/scans/", "scans"),
        ("../..", "../.."),
    ],
)
def test_a_title_is_the_last_part_of_a_path(path, name):
    assert file_name(path) == name


@pytest.mark.parametrize("build", WITH_PICTURES)
def test_no_images_leaves_no_picture_and_no_pictures_path(page_of, build):
    record = build()
    shown, hidden = page_of(record), page_of(record, images=False)
    assert shown.images("image/png") and "scans/patient-0.png" in shown.text
    assert "image/png" not in hidden.html and "patient-" not in hidden.html
    assert len(hidden.plots()) == len(shown.plots())


def leak_warnings(path, unit):
    class Leaky:
        rows = pd.DataFrame({"path": path, "unit": unit, "split": ["train", "test"] * 2})

    with collect_warnings() as warnings:
        warn_of_leaks(Leaky)
    return warnings


def test_no_images_keeps_a_warning_but_not_the_files_and_patients_that_it_names(page_of):
    warnings = [
        *leak_warnings("Jane Doe/IM0001", "Doe"),
        *leak_warnings(["Doe 1.png"] * 2 + ["Doe 2.png"] * 2, ["Doe"] * 2 + ["Doe Jr"] * 2),
        "Left out 2 of the images in scans, which are in no class's folder: Doe.png, Doe (1).png.",
        "1 of the 9 test images overlap with those that runs/a was pretrained on (Doe (1).png), so results may look "
        "better than they are.",
    ]
    record = compare_record({"dfr": EVEN}, warnings=warnings)
    assert all(warning in page_of(record).text for warning in warnings)
    made_without = compare_record({"dfr": EVEN}, warnings=warnings, no_images=True)
    for page in page_of(record, images=False), page_of(record, record, images=False), page_of(made_without):
        assert "Doe" not in page.html
        assert "At least one unit is in train and in test, so results will look better" in page.text
        assert "1 of the 9 test images overlap" in page.text


@pytest.mark.parametrize("build", [*WITH_PICTURES, audit_record])
def test_hostile_labels_stay_text(page_of, build):
    everything = " ".join(HOSTILE)
    hostile = Data(classes=(everything, f"{everything}!"), values=HOSTILE[:2], attribute=everything, name=everything)
    page, plain = page_of(build(data=hostile)), page_of(build())
    assert f"{everything}!" in page.text
    assert [(tag, list(own)) for tag, own in page.elements] == [(tag, list(own)) for tag, own in plain.elements]


def test_hostile_run_names_stay_text_in_legends_and_out_of_plots(tmp_path):
    names = [name for name in HOSTILE if not set(name) & set('<>"*')]  # those that any system allows a folder
    page = Page(render([saved(tmp_path / name, pretrain_record()) for name in names]))
    assert all(f"{name}: conflicting" in page.sections["Learning speed"] for name in names)
    assert not any(name in plot for name in names for plot in page.plots())
    assert all(ElementTree.fromstring(plot).tag.endswith("svg") for plot in page.plots())


def test_a_curves_name_changes_nothing_that_is_drawn():
    def drawn(name):
        return draw_chart(Chart(name, [Line([1, 2], Stroke.numbered(0), name)], y="Loss"))

    assert {drawn(name) for name in HOSTILE} == {drawn("plain")}


@pytest.mark.parametrize("build", WITH_PICTURES)
def test_a_page_with_pictures_warns_of_burned_in_text_on_its_first_screen(page_of, build):
    shown = page_of(build())
    assert "burned-in text" in shown.sections["top"] and "--no-images" in shown.sections["Run it again"]
    assert "burned-in" not in page_of(build(), images=False).text


@pytest.mark.parametrize("build", [*WITH_PICTURES, audit_record])
def test_a_run_in_memory_names_no_shell_command_and_no_file(tmp_path, build):
    page = Page(render([in_memory(saved(tmp_path, build(data=Data(sizes=(200, 200, 4, 200)))))]))
    commands = re.findall(r"<code>(.*?)</code>", page.html, re.DOTALL)
    assert all(command.startswith("unskew.") for command in commands)
    assert not re.search(r"--[a-z]|splits\.csv|run\.json|None", page.text) and tmp_path.name not in page.text
    assert ("unskew.compare(data)" in commands) == (build is discover_record)


def test_a_notebook_gets_the_whole_page_inside_one_sandboxed_frame(tmp_path):
    run = saved(tmp_path, audit_record(data=Data(classes=HOSTILE[4:6])))
    [(tag, attributes)] = Page(notebook_html(run)).elements
    assert (tag, attributes["srcdoc"]) == ("iframe", render([run]))
    assert "allow-same-origin" not in attributes["sandbox"]


def test_the_confusion_matrix_has_counts_and_example_images(page_of):
    text = page_of(compare_record()).sections["Confusion matrix"]
    assert (
        "erm: images by label and prediction Label healthy predicted sick predicted healthy 356 44 sick 108 292" in text
    )
    assert "Labelled “sick”, predicted as “healthy” Confidence 90.0% scans/patient-0.png" in text


def test_with_many_classes_the_commonest_mistakes_stand_in_for_the_matrix(page_of):
    data = Data(classes=tuple("abcdefghijklm"), values=(), sizes=(20,))
    text = page_of(audit_record((1, 0.9, 0.5, *[1] * 10), data=data)).sections["Confusion matrix"]
    assert "Label Predicted Images c d 10 b c 2 Save" in text


def test_each_class_has_its_auroc_and_auprc(page_of):
    record = audit_record()
    sick = record.results.by_class[1]
    text = page_of(record).sections["Diagnostic accuracy"]
    low, high = sick.auroc_interval
    assert f"sick 400 {sick.auroc:.3f} {low:.3f}–{high:.3f} {sick.auprc:.3f}" in text


def test_a_scan_shows_a_candidates_finding_and_the_columns_that_say_the_same():
    record = open_run(Path(__file__).parents[1] / "runs/format-1/scan").record
    source = record.results.candidates[0].model_copy(
        update={"name": "source", "flagged": True, "finding": "Edema", "same_as": ["doi", "url"]}
    )
    record = record.model_copy(update={"results": record.results.model_copy(update={"candidates": [source]})})
    assert "source (for Edema; the same as doi and url)" in answer_of(record)["What was found"]
