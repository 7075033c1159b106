"""Verdicts and headlines on small, messy tables."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import binomtest

import unskew
from tests.reports.reader import Page
from unskew.io.tables import write_table
from unskew.runs.tables import prediction_columns


def table(*groups):
    """Build predictions from (label, sex, correct rows, rows)."""
    rows = [
        (label, sex, label if row < right else "sick" if label == "well" else "well")
        for label, sex, right, size in groups
        for row in range(size)
    ]
    return pd.DataFrame(rows, columns=["label", "sex", "prediction"])


def printed(cli, folder, frame, *flags):
    frame.to_csv(folder / "table.csv", index=False)
    return " ".join(cli("audit", folder / "table.csv", "--attribute", "sex", *flags).stdout.split())


@pytest.mark.parametrize("min_group", [1, 10])
def test_a_gap_names_the_comparison_whose_interval_excludes_zero(min_group):
    frame = table(
        ("sick", "", 1, 6),
        ("sick", "M", 28, 48),
        ("sick", "F", 20, 35),
        ("well", "F", 83, 135),
        ("well", "M", 210, 248),
    )
    (verdict,) = unskew.audit(frame, attributes=["sex"], min_group=min_group).verdicts
    assert (verdict.verdict, verdict.label, verdict.worse, verdict.better) == ("gap", "well", "F", "M")
    assert verdict.gap == pytest.approx(210 / 248 - 83 / 135)
    assert 0 < verdict.interval[0] < verdict.gap < verdict.interval[1] < 0.45


def test_the_terminal_names_the_comparison(cli, tmp_path):
    frame = table(("sick", "F", 30, 100), ("sick", "M", 90, 100), ("well", "F", 90, 100), ("well", "M", 90, 100))
    assert "“F” (100 rows) scores below “M” (100 rows)" in printed(cli, tmp_path, frame)


def test_small_groups_give_no_gap():
    frame = table(("sick", "X", 1, 1), ("sick", "M", 2, 8), ("well", "M", 9, 12))
    (verdict,) = unskew.audit(frame, attributes=["sex"]).verdicts
    assert (verdict.verdict, verdict.gap) == ("too-little-data", None)


def test_a_value_with_one_row_changes_no_verdict():
    even = [(label, sex, 2900, 3000) for label in ("sick", "well") for sex in "FM"]
    (verdict,) = unskew.audit(table(*even, ("sick", "X", 0, 1)), attributes=["sex"]).verdicts
    assert (verdict.verdict, verdict.gap) == ("no-gap", 0)
    assert [(group.name, group.n) for group in verdict.small_groups] == [("sick (sex X)", 1)]


def test_a_small_group_that_scores_nothing_is_named_with_its_count_and_a_next_step(cli, tmp_path):
    frame = table(("sick", "F", 0, 5), ("sick", "M", 14, 20), ("well", "F", 15, 20), ("well", "M", 15, 20))
    assert (
        "Whether it is weaker on images labelled “sick” with sex “F” (0 correct of only 5 images). That is too few"
        in printed(cli, tmp_path, frame)
    )


@pytest.mark.parametrize("present", [["well"], ["well", "sick"]])
def test_a_class_without_test_rows_is_not_hidden(cli, tmp_path, present):
    test = table(*((label, sex, 500, 500) for label in present for sex in "FM")).assign(split="test")
    train = table(*((label, "F", 9, 9) for label in [*present, "rare"])).assign(split="train")
    frame = pd.concat([test, train], ignore_index=True)
    assert unskew.audit(frame, attributes=["sex"]).verdicts[0].verdict == "too-little-data"
    text = printed(cli, tmp_path, frame, "--min-worst-group", "0.9")
    assert "How it does on images labelled “rare”: none were evaluated" in text
    assert "no images labelled “rare” to check" in text


WELL = ("well", "F", 20, 20)


@pytest.mark.parametrize(
    ("groups", "code", "text"),
    [
        ([WELL], 1, "needs images of a second class"),
        ([WELL, ("sick", "F", 2, 2)], 1, "needs at least 10 images labelled “sick”"),
        ([WELL, ("sick", "F", 16, 20), ("sick", "M", 0, 2)], 0, "fewer than 10 images: “sick (sex M)”"),
        ([WELL, ("sick", "F", 15, 20), ("sick", "M", 0, 2)], 1, "the worst group, “sick (sex F)”, is below"),
        ([WELL, ("sick", "F", 6, 6), ("sick", "M", 4, 6)], 0, "Passed"),
        ([WELL, ("sick", "F", 6, 6), ("sick", "M", 3, 6)], 1, "the worst group, “sick”, is below"),
    ],
)
def test_the_gate_needs_every_class_and_no_small_group_decides_it(cli, tmp_path, groups, code, text):
    table(*groups).to_csv(tmp_path / "table.csv", index=False)
    done = cli("audit", tmp_path / "table.csv", "--attribute", "sex", "--min-worst-group", 0.8)
    assert done.exit_code == code and text in " ".join(done.stdout.split())


def test_the_gate_fails_a_model_that_always_says_no_on_rows_that_are_all_negative():
    rows = pd.DataFrame({"label": [0] * 50, "score": 0.01})
    assert unskew.audit(rows, score="score", positive="1", min_worst_group=0.8).passed is False


@pytest.mark.parametrize(("right", "rows", "leads"), [(134, 200, True), (196, 200, False), (9, 10, False)])
def test_an_audit_leads_with_a_drop_from_validation_to_test_that_is_beyond_chance(cli, tmp_path, right, rows, leads):
    validation = table(("sick", "F", rows - 1, rows), ("well", "F", rows, rows)).assign(split="validation")
    test = table(("sick", "F", right, rows), ("well", "F", right, rows)).assign(split="test")
    assert ("accuracy of the model falls" in printed(cli, tmp_path, pd.concat([validation, test]))) == leads


def test_a_run_leads_with_a_drop_from_validation_to_test(cli, tmp_path):
    label = np.arange(900) % 2
    frame = pd.DataFrame({"label": label, "split": np.repeat(["train", "validation", "test"], 300)})
    frame.assign(site=np.arange(900) // 2 % 2).to_csv(tmp_path / "rows.csv", index=False)
    feature = np.where(np.arange(900) >= 800, 1 - label, label)  # misleads on a third of the test rows
    np.save(tmp_path / "x.npy", feature[:, None] + np.random.default_rng(0).normal(0, 0.01, (900, 1)))
    flags = ["--features", tmp_path / "x.npy", "--attribute", "site", "--out", tmp_path / "run"]
    terminal = " ".join(cli("train", tmp_path / "rows.csv", *flags).stdout.split())
    page = Page((tmp_path / "run/report.html").read_text(encoding="utf-8")).text
    for text in (terminal, page):
        assert re.search(r"falls from 100.0% .{20,60} validation images to 66.7%", text)
        assert text.index("clearly lower on the test images") < re.search("(relies|relying) on “site”", text).start()


def test_more_correct_rows_of_two_patients_count_as_two_rows(cli, tmp_path):
    frame = table(("sick", "F", 4, 4), ("well", "F", 1, 1)).assign(patient=[*"aabbc"])
    found = unskew.audit(frame, attributes=["sex"], unit="patient")
    assert found.groups[0].interval == pytest.approx(tuple(binomtest(2, 2).proportion_ci(method="wilson")))
    assert ([group.units for group in found.groups], found.units) == ([2, 1], 3)
    assert "n = 4 from 2 units" in printed(cli, tmp_path, frame, "--unit", "patient")


@pytest.mark.parametrize(("lowest", "highest"), [(25, 36), (40, 90), (200, 700), (-700, -200)])
@pytest.mark.parametrize("options", [{}, {"score": "probability:sick", "threshold": 0.9}])
def test_the_written_probabilities_of_a_confident_model_keep_their_order(tmp_path, lowest, highest, options):
    logits = torch.stack([torch.zeros(40), torch.linspace(lowest, highest, 40)], dim=1)
    frame = prediction_columns(logits, logits, ["healthy", "sick"], multi_label=False)
    frame = frame.assign(label=np.repeat(["healthy", "sick"], 20))
    write_table(frame, tmp_path / "predictions.csv")
    assert unskew.audit(tmp_path / "predictions.csv", **options).subgroups[0].auroc == 1


def test_probabilities_beyond_the_range_of_a_float_are_warned_of():
    logits = torch.tensor([[0.0, 800], [0, 900]])
    frame = prediction_columns(logits, logits, ["a", "b"], multi_label=False).assign(label=["a", "b"])
    assert any("AUROC cannot rank" in warning for warning in unskew.audit(frame).warnings)
