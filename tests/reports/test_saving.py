"""The CSV files of a page. The SVG files are made in the browser, so test_browser.py covers those."""

import pytest

from tests.reports.builders import Data, audit_record, compare_record
from unskew.reports.blocks import Cell, Number, Table
from unskew.reports.spreadsheets import table_csv


def test_every_table_and_interval_plot_has_a_csv_file(page_of):
    page = page_of(compare_record())
    tables = sum(tag == "table" or own.get("class", "").startswith("intervals") for tag, own in page.elements)
    assert len(page.spreadsheets()) == tables > 5


def test_figures_are_fractions_with_their_bounds_in_other_columns(page_of):
    record = compare_record()
    page, metrics = page_of(record), record.results.methods["group-dro"].test
    [[erm, remedy, _]] = page.spreadsheets("average-accuracy")
    plain = "Plain (each image counts once)"
    assert (erm["Model"], erm["Model tags"], erm["Model n"], erm[plain]) == ("erm", "baseline", "800", "0.81")
    assert [float(remedy[plain + part]) for part in ("", " low", " high")] == [0.9025, *metrics.accuracy_interval]
    worst = page.spreadsheets("accuracy-by-group")[0][0]
    assert (worst["Row"], worst["Row n"]) == ("sick (hospital North)", "200")
    figures = [float(worst[f"Accuracy{part}"]) for part in ("", " low", " high")]
    assert figures == pytest.approx([0.5, 0.43136, 0.56864], 1e-4)


def test_numbers_keep_their_digits_and_text_that_looks_like_one_stays_text():
    rows = [
        [Cell("1", n=1200, units=30), Number(-0.025, (-0.07, 0.02), "points"), Number(None), "50.0%"],
        [Cell("b", n=1), Number(0.876543), 1000, "n = 3"],
    ]
    assert table_csv(Table("", list("ABCD"), rows)).splitlines() == [
        '"A","A n","A units","B","B low","B high","C","D"',
        '"1",1200,30,-0.025,-0.07,0.02,"","50.0%"',
        '"b",1,"",0.876543,"","",1000,"n = 3"',
    ]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"])
def test_text_never_starts_a_formula(formula):
    cell = Cell(formula, formula)
    header, row = table_csv(Table("", [Cell(formula)] * 2, [[cell, cell]])).split("\r\n")[:2]
    assert row == ",".join([f'"\'{formula}"'] * 4)
    assert all(name.startswith("\"'") for name in header.split(","))


def test_the_file_of_a_long_table_has_the_rows_that_the_page_leaves_out(page_of):
    record = compare_record(data=Data(values=tuple(f"site {number}" for number in range(70)), sizes=(2,)))
    assert len(page_of(record).spreadsheets("group-sizes")[0]) == 140


def test_users_text_is_whole_in_the_file(page_of):
    name = 'a,"b"\n胸部'
    rows = page_of(audit_record(data=Data(classes=(name, "z")))).spreadsheets("accuracy-by-group")[0]
    assert f"{name} (hospital North)" in [row["Row"] for row in rows]
