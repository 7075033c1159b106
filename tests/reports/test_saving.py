"""The CSV files of a page. The SVG files are made in the browser, so test_browser.py covers those."""

import pytest

from tests.reports.builders import Data, audit_record, compare_record
from unskew.reports.blocks import Cell, Table
from unskew.reports.spreadsheets import table_csv


def test_every_table_and_interval_plot_has_a_csv_file(page_of):
    page = page_of(compare_record())
    tables = sum(tag == "table" or own.get("class", "").startswith("intervals") for tag, own in page.elements)
    assert len(page.spreadsheets()) == tables > 5


def test_figures_are_fractions_with_their_bounds_in_other_columns(page_of):
    page = page_of(compare_record())
    [[erm, remedy]] = page.spreadsheets("cost-in-average-accuracy")
    plain = "Plain (each row counts once)"
    assert (erm["Model"], erm["Model tags"], erm[plain], erm[f"{plain} change"]) == ("erm", "baseline", "0.810", "")
    assert [remedy[plain + part] for part in ("", " low", " high", " change")] == ["0.902", "0.880", "0.921", "0.092"]
    worst = page.spreadsheets("accuracy-by-group")[0][0]
    assert (worst["Row"], worst["Row n"]) == ("sick (hospital North)", "200")
    assert [float(worst[f"Value{part}"]) for part in ("", " low", " high")] == pytest.approx(
        [0.5, 0.43136, 0.56864], 1e-4
    )


def test_counts_signs_and_undefined_values_are_plain():
    rows = [
        [Cell("1", "n = 1,200 from 30 units"), Cell("−2.5 points", "−7.0 to +2.0"), Cell("–")],
        [Cell("b", "1 row"), Cell("+0.031", "+0.010 to +0.052"), Cell("50.0%", "1,000 of 2,000")],
    ]
    assert table_csv(Table("", [Cell("A"), Cell("B"), Cell("C")], rows)).splitlines() == [
        '"A","A n","A units","B","B low","B high","C","C count","C total"',
        '"1",1200,30,-0.025,-0.070,0.020,"","",""',
        '"b",1,"",0.031,0.010,0.052,0.500,1000,2000',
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
