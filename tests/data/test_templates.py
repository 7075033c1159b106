import pytest

from tests.data.builders import unsplit
from unskew.errors import UnskewError


@pytest.fixture
def fill(csv, tmp_path):
    def paths(template, *files):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return unsplit(csv("image id,site,label", "01,a[1],x", "101,b,y"), image=template).rows["path"].tolist()

    return paths


@pytest.mark.parametrize(
    ("template", "wanted", "others"),
    [
        ("{site}/{Image ID}.jpg", ["a[1]/01.jpg", "b/101.jpg"], []),
        ("*/{image id}.jpg", ["one/01.jpg", "two/101.jpg"], ["one/01.png", "one/masks/01.jpg", ".trash/01.jpg"]),
        ("*/{image id}.jpg", ["one/images/01.jpg", "two/images/101.jpg"], []),
        ("**/{image id}.jpg", ["01.jpg", "deep/down/101.jpg"], []),
        (r"{site}\{image id}.*", ["a[1]/01.png", "b/101.JPG"], ["a1/01.png"]),
        ("scans/*_{image id}_*", ["scans/l_01_x.png", "scans/r_101_y.png"], ["masks/l_01_x.png"]),
    ],
)
def test_a_template_finds_each_rows_one_file(fill, template, wanted, others):
    assert fill(template, *wanted, *others) == wanted


def test_a_row_that_matches_two_files_is_refused_with_both(fill):
    with pytest.raises(UnskewError, match=r"line 3: \*/101\.jpg matches 2 files.*a/101\.jpg, b/101\.jpg"):
        fill("*/{image id}.jpg", "a/01.jpg", "a/101.jpg", "b/101.jpg")


def test_a_row_that_matches_no_file_is_refused(fill):
    with pytest.raises(UnskewError, match=r"line 2: no file under .* matches \*/01\.jpg"):
        fill("*/{image id}.jpg", "a/101.jpg")


def test_an_unknown_column_in_a_template_is_refused(fill):
    with pytest.raises(UnskewError, match='no column "image_id"'):
        fill("{image_id}.jpg")
