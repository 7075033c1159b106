import pytest

from tests.data.builders import unsplit
from unskew.errors import UnskewError


@pytest.fixture
def table(csv):
    return csv(
        "path,label,Edema,view,site",
        'a,x,1.0,PA,"Bonn, West"',
        "b,y,,AP,Bonn",
        "c,x,-1.0,LL,Bonn",
        "d,y,0.0,PA,Ulm",
        "e,x,,,Ulm",
    )


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["view=PA,AP"], "abd"),
        (["VIEW = pa, ap"], "abd"),
        (["view=blank"], "e"),
        (["Edema=1,0"], "ad"),
        (["site=Bonn, West"], "a"),
        (["view=PA", "site=Ulm"], "d"),
    ],
)
def test_where_keeps_the_rows_it_names(table, where, kept):
    assert unsplit(table, where=where).rows["path"].tolist() == list(kept)


def test_where_says_how_many_went_and_names_a_value_that_no_row_has(table, said):
    unsplit(table, where=["view=PA,XX"])
    assert "keeps 2 rows and leaves out 3" in said()
    assert 'no row has "XX"' in said()


def test_map_recodes_blanks_and_drops_rows(table, said):
    rows = unsplit(table, label="Edema", map=["Edema:blank=0,-1=drop"]).rows
    assert dict(zip(rows["path"], rows["label"], strict=True)) == {"a": "1", "b": "0", "d": "0", "e": "0"}
    assert "keeps 4 rows and drops 1" in said()


def test_the_pairs_of_one_map_act_at_once_so_that_values_can_swap(table):
    assert unsplit(table, map=["label:x=y,y=x"]).rows["label"].tolist() == list("yxyxy")


def test_map_takes_an_old_value_with_a_comma_and_can_make_a_blank(table):
    sites = unsplit(table, attributes=["site"], map=["site:Bonn, West=Bonn,Ulm=blank"]).attributes["site"]
    assert sites.tolist() == ["Bonn"] * 3 + ["(missing)"] * 2


def test_where_sees_the_values_before_map(table):
    assert unsplit(table, where=["label=x"], map=["label:x=z"]).rows["label"].tolist() == ["z"] * 3


def test_a_blank_label_is_refused_with_the_counts_and_the_flag(table):
    with pytest.raises(UnskewError, match=r'line 3 \(and 1 more\).*blank \(2\), "1" \(1\).*--map Edema:blank=drop'):
        unsplit(table, label="Edema")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"where": ["view"]}, "needs a column and its values"),
        ({"where": ["view=XX"]}, r'leaves no row.*"PA" \(2\)'),
        ({"where": ["vew=PA"]}, "Try --where view=PA"),
        ({"map": ["label"]}, "OLD=NEW pairs"),
        ({"map": ["label:x=1,y"]}, "OLD=NEW pairs"),
        ({"map": ["label:x=1,x=2"]}, "two new values"),
        ({"map": ["label:x=drop,y=drop"]}, "drops every row"),
    ],
)
def test_a_flag_that_cannot_be_followed_says_why(table, flags, message):
    with pytest.raises(UnskewError, match=message):
        unsplit(table, **flags)


@pytest.mark.parametrize(
    ("flags", "column", "expected"),
    [
        ({"where": ["site=Ulm,St Anne, Leeds"]}, "path", "ac"),
        ({"where": ["site=st anne, leeds,>=65"]}, "path", "ad"),
        ({"split": "site:test=St Anne, Leeds"}, "split", ["test", "train", "train", "train"]),
        ({"split": "site:test=Ulm,St Anne, Leeds,>=65,val=Leeds"}, "split", ["test", "validation", "test", "test"]),
        ({"map": ["site:Leeds=St Anne, Leeds,Ulm=>=65"]}, "label", ["St Anne, Leeds"] * 2 + [">=65"] * 2),
        ({"map": ["site:>=65=Ulm,St Anne, Leeds=Leeds"]}, "label", ["Leeds"] * 2 + ["Ulm"] * 2),
    ],
)
def test_a_value_that_exists_whole_is_taken_whole(csv, flags, column, expected):
    table = csv("path,site", 'a,"St Anne, Leeds"', "b,Leeds", "c,Ulm", "d,>=65")
    assert unsplit(table, label="site", **flags).rows[column].tolist() == list(expected)
