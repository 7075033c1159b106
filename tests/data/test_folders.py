import pytest

from tests.data.builders import dicom, noise, opened, pictures, unsplit
from unskew.errors import UnskewError


def in_folders(root, folders, count=1):
    pictures(root, [f"{folder}/{row}.png" for folder in folders for row in range(count)])
    return root


def test_folders_of_classes_are_split_by_class(tmp_path):
    sizes = opened(in_folders(tmp_path, ["cat", "dog"], 10)).rows.groupby("label")["split"].value_counts()
    assert sizes["cat"].to_dict() == sizes["dog"].to_dict() == {"train": 6, "validation": 2, "test": 2}


def test_a_class_folder_that_is_absent_from_test_shifts_no_class(tmp_path):
    dataset = opened(in_folders(tmp_path, ["train/ant", "train/bee", "train/cat", "Val/bee", "TEST/cat"]))
    assert dataset.classes == ["ant", "bee", "cat"]
    assert dataset.rows.iloc[dataset.where("test")][["path", "label"]].to_numpy().tolist() == [
        ["TEST/cat/0.png", "cat"]
    ]


def test_litter_is_neither_an_image_nor_a_class(tmp_path, said):
    pictures(
        tmp_path, ["cat/a.JPG", "dog/deeper/b.png", "cat/._a.jpg", ".ipynb_checkpoints/c.png", "__MACOSX/cat/a.jpg"]
    )
    for name in (".DS_Store", "cat/Thumbs.db", "cat/notes.txt"):
        (tmp_path / name).touch()
    rows = unsplit(tmp_path).rows
    assert dict(zip(rows["path"], rows["label"], strict=True)) == {"cat/a.JPG": "cat", "dog/deeper/b.png": "dog"}
    assert said().endswith("that are not images: .txt (1).")


def test_dicom_files_are_found_without_a_suffix(tmp_path):
    for name in ("a/IM0001", "b/1.2.840.77"):
        dicom(tmp_path / name, noise(0, (4, 4)), bits=8)
    (tmp_path / "a/README").write_text("not a scan")
    assert unsplit(tmp_path).rows["path"].tolist() == ["a/IM0001", "b/1.2.840.77"]


def test_valid_beside_invalid_is_a_class(tmp_path):
    assert unsplit(in_folders(tmp_path, ["valid", "invalid"])).rows["label"].tolist() == ["invalid", "valid"]


def test_a_link_is_followed_but_not_in_a_circle(tmp_path):
    in_folders(tmp_path, ["data/cat", "elsewhere"])
    (tmp_path / "data/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/cat/again").symlink_to(tmp_path / "data")
    assert unsplit(tmp_path / "data").rows["path"].tolist() == ["cat/0.png", "dog/0.png"]


def test_images_outside_any_class_are_left_out_with_a_warning(tmp_path, said):
    assert len(unsplit(in_folders(tmp_path, ["train/cat", "train/dog", "test"]))) == 2
    assert "in no class's folder: test/0.png" in said()


def test_a_flat_folder_serves_for_pretraining_alone(tmp_path):
    pictures(tmp_path, [f"{row}.png" for row in range(5)])
    assert opened(tmp_path, labelled=False).rows["split"].tolist() == ["train"] * 5
    with pytest.raises(UnskewError, match="has no folders of classes"):
        opened(tmp_path)


def test_pretraining_on_a_folder_with_splits_leaves_its_test_images_out_of_train(tmp_path):
    dataset = opened(in_folders(tmp_path, ["train", "val", "test"]), labelled=False)
    assert dataset.rows["path"].iloc[dataset.where("train")].tolist() == ["train/0.png"]


def test_a_folder_without_images_says_what_it_holds(tmp_path):
    (tmp_path / "brain.nii").touch()
    with pytest.raises(UnskewError, match=r"has no images, only these files: \.nii \(1\)"):
        opened(tmp_path)


def test_a_flag_that_needs_a_table_is_refused(tmp_path):
    with pytest.raises(UnskewError, match="--attribute needs a table"):
        opened(in_folders(tmp_path, ["cat", "dog"]), attributes=["hospital"])
