import gzip
import sys
from collections import Counter

import pandas as pd
import pytest
from openpyxl import Workbook

from tests.data.builders import INPUTS, judged
from unskew.errors import UnskewError
from unskew.io import formats
from unskew.io.tables import read_table

# (label, hospital): (right, rows)
CLEAN = {
    ("healthy", "North"): (20, 20),
    ("healthy", "Südstadt"): (16, 20),
    ("sick", "North"): (5, 10),
    ("sick", "Südstadt"): (9, 10),
}
EITHER_WAY = pytest.mark.parametrize("flags", [{"prediction": "prediction"}, {"score": "score"}], ids=str)
WRITERS = {
    "table.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "offset.XLSX": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl"),
    "table.parquet": lambda frame, path: frame.astype({"label": "category", "score": "float32"}).to_parquet(path),
    "table.csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "with-index.csv": lambda frame, path: frame.to_csv(path),
    "quoted.csv": lambda frame, path: frame.to_csv(path, index=False, quoting=1),
    "old-mac.csv": lambda frame, path: frame.to_csv(path, index=False, lineterminator="\r"),
    "pipes.txt": lambda frame, path: frame.to_csv(path, index=False, sep="|"),
}


def tally(source, **flags):
    rows = judged(source, attributes=["hospital"], **flags)
    groups = list(zip(rows.labels, rows.attributes["hospital"], strict=True))
    right = Counter(group for group, hit in zip(groups, rows.labels == rows.predictions, strict=True) if hit)
    return {group: (right[group], count) for group, count in Counter(groups).items()}


def cells(source):
    return read_table(source).cells.to_dict("list")


@EITHER_WAY
@pytest.mark.parametrize(
    "name", ["clean.csv", "excel-utf8.csv", "semicolons.csv", "tabs.tsv", "spaces-and-blank-rows.csv", "title-row.csv"]
)
def test_a_table_saved_another_way_gives_the_clean_result(name, flags):
    assert tally(INPUTS / name, **flags) == CLEAN


@EITHER_WAY
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_clean_result(tmp_path, name, flags):
    WRITERS[name](pd.read_csv(INPUTS / "clean.csv"), tmp_path / name)
    assert tally(tmp_path / name, **flags) == CLEAN


@EITHER_WAY
def test_a_data_frame_gives_the_clean_result_even_with_a_column_as_its_index(flags):
    assert tally(pd.read_csv(INPUTS / "clean.csv", index_col="hospital"), **flags) == CLEAN


@pytest.mark.parametrize(
    ("name", "positive", "renamed"),
    [
        ("float-predictions.csv", "1", {"healthy": "0", "sick": "1"}),
        ("na-is-a-place.csv", "sick", {"North": "NA"}),
        ("blank-attribute.csv", "sick", {"North": "(missing)"}),
    ],
)
@EITHER_WAY
def test_values_that_pandas_would_change_are_kept(name, positive, renamed, flags):
    expected = {tuple(renamed.get(part, part) for part in group): counts for group, counts in CLEAN.items()}
    assert tally(INPUTS / name, positive=positive, **flags) == expected


def test_a_skipped_title_is_named(csv, said):
    assert cells(csv("Scans of 2024,,", "", "path,label,site", "a,b,c")) == {
        "path": ["a"],
        "label": ["b"],
        "site": ["c"],
    }
    assert 'skipped "Scans of 2024" and took line 3 as the header' in said()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_file_that_is_not_utf_8_says_how_to_save_it(tmp_path, encoding):
    (tmp_path / "t.csv").write_text("label,hospital\nsick,Südstadt\n", encoding=encoding)
    with pytest.raises(UnskewError, match=r"not UTF-8.*CSV UTF-8"):
        read_table(tmp_path / "t.csv")


def test_lines_are_counted_as_in_an_editor(csv):
    table = read_table(csv("path,note", "", 'a,"two', 'lines"', ",", "b,x"))
    assert table.cells.index.tolist() == [3, 6]


def test_bars_inside_cells_are_not_taken_for_the_delimiter(csv):
    assert cells(csv("path,label", "a,X|Y|Z", "b,X|Y|W"))["label"] == ["X|Y|Z", "X|Y|W"]


def test_a_table_may_have_one_column(csv):
    assert cells(csv("path", "a;1.png", "b.png")) == {"path": ["a;1.png", "b.png"]}


@pytest.mark.parametrize("line", [2, 50, 150])
@pytest.mark.parametrize("surplus", [",x", ",x,y,z"])
def test_a_line_with_too_many_cells_is_named(csv, line, surplus):
    lines = ["path,label"] + ["a,b"] * 200
    lines[line - 1] += surplus
    with pytest.raises(UnskewError, match=f"line {line}, has more cells than the header"):
        read_table(csv(*lines))


def test_a_quote_that_is_never_closed_is_named(csv):
    with pytest.raises(UnskewError, match="line 3, opens a quote"):
        read_table(csv("path,label", "a,b", 'c,"d', "e,f"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"", "is empty"),
        ("t.csv", b"path,label\n\n", "has no rows under its header"),
        ("t.xlsx", b"path,label\n", "cannot be read as a table"),
        ("t.parquet", b"PAR1", "cannot be read as a table"),
        ("t.csv.gz", gzip.compress(b"path,label\na,b\n", mtime=0)[:-8], "cannot be read as a table"),
        ("t.xls", b"", "Save it as CSV, TSV, Parquet or xlsx"),
    ],
)
def test_a_file_that_holds_no_table_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnskewError, match=f"{name}.*{message}"):
        read_table(tmp_path / name)


def workbook(path, **sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_its_first_visible_sheet_that_holds_a_table(tmp_path, said):
    rows = [["patient", "site", "age"], ["007", "NA", 40.0], [7, None, 41.5]]
    path = workbook(
        tmp_path / "t.xlsx", hidden=[["a", "b"], [1, 2]], cover=[["Export"]], scans=rows, notes=[["x"], [2]]
    )
    assert cells(path) == {"patient": ["007", "7"], "site": ["NA", ""], "age": ["40", "41.5"]}
    assert 'Reading "scans"' in said()


def test_a_workbook_may_hold_one_column(tmp_path):
    assert cells(workbook(tmp_path / "t.xlsx", scans=[["path"], ["a.png"]], spare=[])) == {"path": ["a.png"]}


def test_without_openpyxl_the_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "t.xlsx").touch()
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UnskewError, match='the "excel" extra'):
        read_table(tmp_path / "t.xlsx")


def test_parquet_keeps_long_ids_beside_blanks_and_writes_lists_as_json(tmp_path):
    frame = pd.DataFrame({"id": pd.array([2**53 + 1, None], dtype="Int64"), "box": [[1], [2]], "sick": [True, False]})
    frame.to_parquet(tmp_path / "t.parquet")
    expected = {"id": ["9007199254740993", ""], "box": ["[1]", "[2]"], "sick": ["True", "False"]}
    assert cells(tmp_path / "t.parquet") == expected


@pytest.mark.parametrize("name", ["table.parquet", "table.csv.gz"])
def test_more_rows_than_the_limit_are_refused(tmp_path, monkeypatch, name):
    WRITERS[name](pd.read_csv(INPUTS / "clean.csv"), tmp_path / name)
    monkeypatch.setattr(formats, "MAX_ROWS", 60)
    assert len(read_table(tmp_path / name)) == 60
    monkeypatch.setattr(formats, "MAX_ROWS", 59)
    with pytest.raises(UnskewError, match="more than the limit of 59 rows"):
        read_table(tmp_path / name)


def test_a_nul_character_anywhere_in_a_file_is_named_with_its_line(csv):
    with pytest.raises(UnskewError, match="line 202 has a NUL character"):
        read_table(csv("path,label", *["a,x"] * 200, "b,x\0y"))
