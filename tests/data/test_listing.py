import pytest

from tests.data.builders import pictures
from unskew.errors import UnskewError
from unskew.io.listing import find_images


def test_paths_start_at_the_tables_folder_or_at_root_and_take_backslashes(csv, tmp_path):
    table = csv("path", r"scans\a.png", "/elsewhere/b.png")
    shown, files = find_images(table)
    assert shown == ["scans/a.png", "/elsewhere/b.png"]
    assert files.paths.tolist() == [f"{tmp_path}/scans/a.png", "/elsewhere/b.png"]
    (tmp_path / "disk").mkdir()
    assert find_images(table, root=tmp_path / "disk")[1].paths[0] == f"{tmp_path}/disk/scans/a.png"


def test_joined_tables_keep_each_rows_own_root(csv):
    assert find_images(csv("path,image_root", "a.png,/one", "a.png,/two"))[1].paths.tolist() == [
        "/one/a.png",
        "/two/a.png",
    ]


def test_a_folder_stands_for_its_images_at_any_depth_and_a_file_for_itself(tmp_path):
    pictures(tmp_path, ["b.png", "deep/er/a.png"])
    assert find_images(tmp_path)[0] == ["b.png", "deep/er/a.png"]
    assert find_images(tmp_path / "b.png")[1].paths.tolist() == [f"{tmp_path}/b.png"]


def test_a_blank_path_is_refused_with_its_line(csv):
    with pytest.raises(UnskewError, match="line 3: path is blank"):
        find_images(csv("path,label", "a.png,x", ",y"))


def test_a_root_that_is_no_folder_is_refused(csv, tmp_path):
    with pytest.raises(UnskewError, match="absent is not a folder"):
        find_images(csv("path", "a.png"), root=tmp_path / "absent")
