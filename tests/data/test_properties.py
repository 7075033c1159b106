"""Measured properties and DICOM tags, on their own and as attributes."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter

import unskew
from tests.data.builders import dicom, judged, noise, opened, picture
from unskew.errors import UnskewError
from unskew.images.cache import decode
from unskew.images.sources import ImageFiles
from unskew.io.properties import image_properties

IDENTIFYING = {"PatientName": "Secret^Ann", "PatientID": "SECRET-7", "InstitutionName": "Secret Clinic"}


def files(*paths):
    return ImageFiles(np.array([str(path) for path in paths], dtype=object))


def test_each_property_has_the_value_of_its_definition(tmp_path):
    halves = np.repeat(np.uint8([51, 153]), 112)[None].repeat(224, axis=0)
    red = np.full((50, 200, 3), (200, 98, 98), dtype=np.uint8)
    found = image_properties(
        files(picture(tmp_path / "a.png", halves), picture(tmp_path / "b.png", red, format="BMP"), tmp_path / "gone")
    )
    sharpness = (2 / 222) ** 0.5 * 102 / 51  # two of the 222 inner columns have a Laplacian of 102
    assert found.iloc[0].tolist() == pytest.approx([0.4, 0.2, sharpness, 0, "gray", 224, 1, "PNG"], abs=1e-4)
    assert found.iloc[1].tolist() == pytest.approx([128 / 255, 0, 0, 0.4, "red", 100, 4, "BMP"], abs=1e-4)
    assert np.isnan(found["image.brightness"][2]) and found["image.format"][2] == ""


def test_blur_lowers_sharpness_and_the_cache_of_pixels_changes_nothing(tmp_path, monkeypatch):
    blurred = np.array(Image.fromarray(noise(0, (64, 64))).filter(ImageFilter.GaussianBlur(2)))
    images = files(picture(tmp_path / "a.png", noise(0, (64, 64))), picture(tmp_path / "b.png", blurred))
    first = image_properties(images)
    assert first["image.sharpness"][0] > 2 * first["image.sharpness"][1]
    monkeypatch.setenv("UNSKEW_CACHE", str(tmp_path / "cache"))
    decode(images, 224)
    monkeypatch.setattr(ImageFiles, "read", None)
    assert image_properties(images).equals(first)


@pytest.fixture
def scanners(tmp_path):
    """A folder of DICOM files. Acme's are dark and Zenith's are bright, and both have both classes."""
    pytest.importorskip("pydicom")
    for row in range(40):
        maker, level = [("Acme", 0), ("Zenith", 128)][row // 2 % 2]
        tags = {"Manufacturer": maker, "KVP": "120.0", "PixelSpacing": [0.14, 0.15], **IDENTIFYING}
        dicom(tmp_path / "scans" / "ab"[row % 2] / f"{row}.dcm", noise(row, (8, 8)) // 2 + level, bits=8, **tags)
    return tmp_path / "scans"


def test_only_acquisition_tags_are_read(scanners, empty_cache):
    found = image_properties(files(*sorted(scanners.glob("a/0.dcm")), picture(scanners / "x.png", noise(0))))
    assert found[["dicom.Manufacturer", "dicom.KVP", "dicom.PixelSpacing"]].values.tolist() == [
        ["Acme", "120", "0.14"],
        ["", "", ""],
    ]
    assert "secret" not in found.to_csv().lower()
    assert not any(b"ecret" in path.read_bytes() for path in empty_cache.rglob("*") if path.is_file())


@pytest.mark.parametrize("tag", [*IDENTIFYING, "StudyDate", "SOPInstanceUID", "AccessionNumber", "00100010"])
def test_any_other_tag_is_refused_in_every_flag(scanners, tag):
    for flags in ({"attributes": f"dicom.{tag}"}, {"where": f"dicom.{tag}=x"}, {"map": f"DICOM.{tag}:x=y"}):
        with pytest.raises(UnskewError, match="can identify a patient"):
            opened(scanners, **flags)


def test_a_folder_takes_properties_and_tags_like_columns(scanners):
    flags = {"attributes": ["image.brightness:0.5", "dicom.manufacturer"], "map": "dicom.Manufacturer:Acme=A"}
    pairs = opened(scanners, **flags).attributes.value_counts().to_dict()
    assert pairs == {("<0.5", "A"): 20, ("0.5+", "Zenith"): 20}
    with pytest.raises(UnskewError, match=r"No image .* has the tag dicom.Grid. They have: dicom.Manufacturer"):
        opened(scanners, attributes="dicom.Grid")
    with pytest.raises(UnskewError, match=r"Did you mean image.brightness"):
        opened(scanners, attributes="image.brightnes")


def test_a_folder_is_trained_and_its_predictions_audited_by_another_property(scanners, tmp_path):
    run = unskew.train(scanners, attributes="dicom.Manufacturer", model="mlp", epochs=1, out=tmp_path / "run")
    saved = pd.read_csv(run.folder / "predictions.csv")
    makers = [["Acme", "Zenith"][int(path[2:-4]) // 2 % 2] for path in saved["path"]]
    assert saved["dicom.Manufacturer"].tolist() == makers
    audit = unskew.audit(run.folder / "predictions.csv", attributes="image.brightness:0.5")
    assert sorted(group.n for group in audit.groups) == sorted(group.n for group in run.test.groups)
    assert not any(b"ecret" in path.read_bytes() for path in run.folder.rglob("*") if path.is_file())


def test_audit_measures_the_images_of_a_table_unless_it_has_the_column(tmp_path):
    picture(tmp_path / "in" / "wide.png", noise(0, (8, 16)))
    picture(tmp_path / "in" / "tall.png", noise(0, (16, 8)))
    table = pd.DataFrame({"file": ["wide.png", "tall.png"], "label": ["a", "b"], "prediction": ["a", "a"]})
    flags = {"attributes": "image.aspect_ratio", "image": "file", "root": tmp_path / "in"}
    assert judged(table, **flags).attributes.iloc[:, 0].tolist() == ["2", "0.5"]
    own = table.assign(**{"image.aspect_ratio": ["x", "y"]})
    assert judged(own, attributes="image.aspect_ratio").attributes.iloc[:, 0].tolist() == ["x", "y"]
    with pytest.raises(UnskewError, match=r'measured from the image files.*no column "path"'):
        judged(table, attributes="image.aspect_ratio")
