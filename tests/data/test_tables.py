import pandas as pd
import pytest

from unskew.errors import UnskewError
from unskew.io.tables import read_table, table_writer, write_table


def numbers(csv, *cells):
    return read_table(csv("id;x", *(f"a;{cell}" for cell in cells))).numbers("x", "Correct {value}.").tolist()


def test_a_column_is_found_in_any_case_and_spacing(csv):
    assert read_table(csv(" Patient  ID ,x", "1,2")).find("patient id") == "Patient  ID"


def test_a_missing_column_lists_the_others_and_offers_the_likeliest(csv):
    with pytest.raises(UnskewError, match=r'no column "ag". It has: path, Site, age\. Try --attribute age:40\.'):
        read_table(csv("path,Site,age", "a,b,c")).parse("ag:40", "--attribute")


def test_a_column_is_found_under_full_width_letters_and_a_zero_width_space(csv):
    assert read_table(csv("ＩＤ\u200b,x", "1,2")).find("id") == "ＩＤ"


def test_a_repeated_header_is_refused_only_when_it_is_asked_for(csv):
    table = read_table(csv("path,note,note", "a,b,c"))
    assert table.find("path") == "path"
    with pytest.raises(UnskewError, match='more than one column called "note"'):
        table.find("note")


def test_a_header_may_hold_the_separator_of_a_flag(csv):
    assert read_table(csv("age: years,x", "1,2")).parse("age: years:40,65", "--attribute") == ("age: years", "40,65")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_the_header_of_a_joined_file_is_not_a_row(csv, mark):
    assert read_table(csv(f"{mark}path,label", "a,1", f"{mark}path,label", "b,0")).cells["path"].tolist() == ["a", "b"]


def test_whole_numbers_lose_their_decimals_but_ids_keep_their_zeros(csv):
    cells = read_table(csv("label,patient,lesion", "1.0,007,1.0", "-1.00,7,1.10")).cells
    assert cells.to_dict("list") == {"label": ["1", "-1"], "patient": ["007", "7"], "lesion": ["1.0", "1.10"]}


def test_a_fraction_rounded_to_minus_zero_is_zero(csv):
    assert read_table(csv("id,label", "a,-0.0", "b,0.0")).values("label").tolist() == ["0", "0"]


def test_an_accent_is_one_value_however_it_is_encoded(csv):
    assert read_table(csv("site", "S\u00fcd", "Su\u0308d")).values("site").tolist() == ["Süd", "Süd"]


def test_numbers_may_have_commas_exponents_and_a_typeset_minus(csv):
    assert numbers(csv, "0,25", "1,250", ".5", "2E-3", "−4") == [0.25, 1.25, 0.5, 0.002, -4]


def test_a_comma_that_may_mark_thousands_is_not_guessed_at(csv):
    with pytest.raises(UnskewError, match=r'line 3: the comma of "1,250" in x may mark decimals or thousands'):
        numbers(csv, "900", "1,250")


@pytest.mark.parametrize("cell", ["pending", "nan", "inf", "1e999"])
def test_a_cell_that_is_no_number_is_named_with_its_line(csv, cell):
    with pytest.raises(UnskewError, match=f'line 3: "{cell}" in x is not a number. Correct {cell}.'):
        numbers(csv, "1", cell)


def test_text_that_a_spreadsheet_would_run_is_written_as_text_and_read_back_as_it_was(tmp_path):
    labels = ["=1+1", "@sum", "+x", "-", "'=quoted", "-1", "<b>x</b>", "[red]", "$5 $6"]
    write_table(pd.DataFrame({"=label": labels}), tmp_path / "t.csv")
    written = ["'=label", "'=1+1", "'@sum", "'+x", "'-", "''=quoted", "-1", "<b>x</b>", "[red]", "$5 $6"]
    assert (tmp_path / "t.csv").read_text().splitlines() == written
    assert read_table(tmp_path / "t.csv").cells.to_dict("list") == {"=label": labels}


def test_frames_are_appended_under_one_header(tmp_path):
    with table_writer(tmp_path / "t.csv") as append:
        append(pd.DataFrame({"path": ["a"], "score": [-0.5]}))
        append(pd.DataFrame({"path": ["b,c"], "score": [1.5]}, index=[7]))
    assert (tmp_path / "t.csv").read_text() == 'path,score\na,-0.5\n"b,c",1.5\n'


def test_an_interrupted_write_leaves_no_file(tmp_path):
    def write():
        with table_writer(tmp_path / "t.csv") as append:
            append(pd.DataFrame({"path": ["a"]}))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write()
    assert list(tmp_path.iterdir()) == []
