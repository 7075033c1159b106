import pytest

from tests.data.builders import unsplit
from unskew.errors import UnskewError


@pytest.fixture
def centres(csv):
    return csv("path,label,center", *(f"{centre}.png,x,{centre}.0" for centre in range(4)))


def test_the_usual_spellings_of_a_split_are_understood(csv):
    spellings = ["Train", "training", "val", "valid", "dev", " TEST "]
    table = csv("path,label,Split", *(f"a,x,{split}" for split in spellings))
    assert unsplit(table).rows["split"].tolist() == ["train"] * 2 + ["validation"] * 3 + ["test"]


@pytest.mark.parametrize(
    ("rule", "splits"),
    [
        ("center:test=2,validation=1", ["train", "validation", "test", "train"]),
        ("center:test=2,3,val=0", ["validation", "train", "test", "test"]),
    ],
)
def test_a_rule_holds_centres_out_and_leaves_the_rest_to_train(centres, rule, splits):
    assert unsplit(centres, split=rule).rows["split"].tolist() == splits


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("center", r'line 2 \(and 3 more\): "0" is not train, validation or test.*--split center:test=3,validation=2'),
        ("center:test=9", 'no row has "9"'),
        ("center:test=1,validation=1", 'puts "1" in two splits'),
        ("center:holdout=1", "name a split before its values"),
        ("center:train=0,test=1", 'gives no split to "2", "3"'),
    ],
)
def test_a_rule_that_cannot_be_followed_says_why(centres, rule, message):
    with pytest.raises(UnskewError, match=message):
        unsplit(centres, split=rule)
