import sys
from importlib.util import find_spec

import numpy as np
import pydicom
import pytest
from pydicom.encaps import encapsulate
from pydicom.pixels import get_decoder
from pydicom.uid import HTJ2KLossless, JPEGExtended12Bit, JPEGLosslessSV1, RLELossless

from tests.data.builders import dicom, noise
from unskew.errors import UnskewError
from unskew.images.decoding import image_shape, read_image

HOUNSFIELD = {"RescaleSlope": 2, "RescaleIntercept": -1000}


def shown(path, stored, dtype=np.uint16, **tags):
    """The grays of four stored values."""
    dicom(path / "scan.dcm", np.array(stored, dtype=dtype).reshape(2, 2), **tags)
    return read_image(path / "scan.dcm", 2)[..., 0].ravel().tolist()


def lookup_table(entries, first, depth):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [len(entries), first, depth])
    table.add_new("LUTData", "US", entries)
    return [table]


def test_the_rescale_is_applied_and_then_the_window(tmp_path):
    # -1000, -100, 100 and 1000 units, in a window from -200 to 310
    assert shown(tmp_path, [0, 450, 550, 1000], WindowCenter=55.5, WindowWidth=511, **HOUNSFIELD) == [0, 50, 150, 255]


def test_monochrome1_is_inverted_after_the_window(tmp_path):
    grays = shown(tmp_path, [0, 110, 300, 900], photometric="MONOCHROME1", WindowCenter=228, WindowWidth=256)
    assert grays == [255, 245, 55, 0]


def test_the_first_of_several_windows_counts(tmp_path):
    assert shown(tmp_path, [0, 10, 200, 900], WindowCenter=[128, 600], WindowWidth=[256, 50]) == [0, 10, 200, 255]


def test_a_sigmoid_window_follows_the_standards_formula(tmp_path):
    # 255 / (1 + exp(-4 (x - 500) / 400))
    grays = shown(tmp_path, [300, 400, 600, 700], WindowCenter=500, WindowWidth=400, VOILUTFunction="SIGMOID")
    assert grays == [30, 69, 186, 225]


def test_an_empty_window_counts_as_none(tmp_path):
    assert shown(tmp_path, [0, 803, 1606, 4095], bits=12, WindowCenter="", WindowWidth="") == [0, 50, 100, 255]


def test_the_stated_bit_depth_holds_for_a_dark_image(tmp_path):
    assert shown(tmp_path, [0, 83, 163, 803], bits=12) == [0, 5, 10, 50]


def test_a_ct_without_a_window_runs_from_air_to_bone(tmp_path):
    assert shown(tmp_path, [-2000, -512, 512, 3000], np.int16, Modality="CT") == [0, 64, 191, 255]


@pytest.mark.parametrize("depth", [8, 16])
def test_a_lookup_table_stands_in_for_the_window(tmp_path, depth):
    table = lookup_table([place // 4 * (257 if depth == 16 else 1) for place in range(1024)], 100, depth)
    assert shown(tmp_path, [0, 140, 900, 4000], VOILUTSequence=table) == [0, 10, 200, 255]


def test_a_lookup_table_stands_in_for_the_rescale(tmp_path):
    table = lookup_table([200, 20, 100, 0], 0, 16)
    assert shown(tmp_path, [0, 1, 2, 3], ModalityLUTSequence=table, WindowCenter=128, WindowWidth=256) == [
        200,
        20,
        100,
        0,
    ]


def test_colour_is_kept(tmp_path):
    assert (read_image(dicom(tmp_path / "fundus.dcm", noise(0), "RGB", 8), 8) == noise(0)).all()


def test_a_compressed_file_without_a_suffix_is_read(tmp_path):
    file = pydicom.dcmread(dicom(tmp_path / "plain.dcm", noise(0, (8, 8)), bits=8))
    file.compress(RLELossless)
    file.save_as(tmp_path / "IM0001")
    assert (read_image(tmp_path / "IM0001", 8)[..., 0] == noise(0, (8, 8))).all()


def test_the_shape_is_rows_by_columns(tmp_path):
    assert image_shape(dicom(tmp_path / "scan.dcm", noise(0, (4, 6)), bits=8)) == (4, 6)


def test_several_frames_are_refused(tmp_path):
    with pytest.raises(UnskewError, match=r"clip\.dcm: it holds 5 frames"):
        read_image(dicom(tmp_path / "clip.dcm", noise(0, (5, 8, 8)), bits=8), 8)


def test_a_truncated_file_is_refused_by_name(tmp_path):
    path = dicom(tmp_path / "cut.dcm", noise(0, (32, 32)), bits=8)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnskewError, match=r"cut\.dcm: it cannot be decoded"):
        read_image(path, 8)


@pytest.mark.skipif(get_decoder(JPEGLosslessSV1).is_available, reason="a decoder for lossless JPEG is installed")
def test_a_compression_without_a_decoder_names_the_package_to_install(tmp_path):
    file = pydicom.dcmread(dicom(tmp_path / "scan.dcm", noise(0, (8, 8)), bits=8))
    file.file_meta.TransferSyntaxUID = JPEGLosslessSV1
    file.PixelData = encapsulate([b"\xff\xd8\xff\xd9"])
    file.save_as(tmp_path / "scan.dcm")
    with pytest.raises(UnskewError, match="pip install python-gdcm"):
        read_image(tmp_path / "scan.dcm", 8)


def test_without_pydicom_the_extra_is_named(tmp_path, monkeypatch):
    path = dicom(tmp_path / "scan.dcm", noise(0, (8, 8)), bits=8)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(UnskewError, match='the "dicom" extra'):
        read_image(path, 8)


def sequence(**tags):
    item = pydicom.Dataset()
    item.update(tags)
    return [item]


RESCALE = {"PixelValueTransformationSequence": sequence(RescaleSlope=1, RescaleIntercept=-1024)}
WINDOW = {"FrameVOILUTSequence": sequence(WindowCenter=40, WindowWidth=400)}
OTHER_WINDOW = {"FrameVOILUTSequence": sequence(WindowCenter=900, WindowWidth=10)}


@pytest.mark.parametrize(
    ("shared", "per_frame"),
    [(RESCALE | WINDOW, {}), ({}, RESCALE | WINDOW), (RESCALE, WINDOW), (RESCALE | OTHER_WINDOW, WINDOW)],
)
def test_an_enhanced_ct_is_shown_like_a_classic_one(tmp_path, shared, per_frame):
    groups = {
        "SharedFunctionalGroupsSequence": sequence(**shared),
        "PerFrameFunctionalGroupsSequence": sequence(**per_frame),
    }
    # -160, -60, 140 and 240 units, in a window from -160 to 239
    assert shown(tmp_path, [864, 964, 1164, 1264], Modality="CT", NumberOfFrames=1, **groups) == [0, 64, 192, 255]


@pytest.mark.parametrize(("declared", "used"), [(16, 12), (16, 13), (16, 8), (12, 12), (8, 12)])
def test_a_lookup_table_spans_the_bits_that_it_uses(tmp_path, declared, used):
    table = lookup_table([round(share * (2**used - 1)) for share in (0, 0.2, 0.8, 1)], 0, declared)
    assert shown(tmp_path, [0, 1, 2, 3], VOILUTSequence=table) == [0, 51, 204, 255]


def test_a_lookup_table_of_packed_bytes_is_read(tmp_path):
    table = lookup_table([0] * 4, 0, 8)
    table[0].add_new("LUTData", "OW", bytes([0, 51, 204, 255]))
    assert shown(tmp_path, [0, 1, 2, 3], VOILUTSequence=table) == [0, 51, 204, 255]


def test_a_lookup_table_may_start_at_a_negative_value(tmp_path):
    table = lookup_table([0, 51, 204, 255], 2**16 - 1000, 8)
    assert shown(tmp_path, [0, 1, 2, 3], VOILUTSequence=table, RescaleIntercept=-1000) == [0, 51, 204, 255]


def test_a_dark_image_is_shown_over_the_range_of_its_whole_modality_table(tmp_path):
    table = lookup_table([0, 83, 163, 803, 4095], 0, 16)
    assert shown(tmp_path, [0, 1, 2, 3], ModalityLUTSequence=table) == [0, 5, 10, 50]


def test_a_signed_image_spans_its_stated_depth(tmp_path):
    assert shown(tmp_path, [-1229, 0, 100, 1228], np.int16, bits=12) == [51, 128, 134, 204]


@pytest.mark.parametrize(
    ("photometric", "shape", "grays"),
    [
        ("MONOCHROME2", "INVERSE", [255, 245, 55, 0]),
        ("MONOCHROME1", "INVERSE", [255, 245, 55, 0]),
        ("MONOCHROME2", "IDENTITY", [0, 10, 200, 255]),
    ],
)
def test_an_inverse_presentation_shape_inverts_once(tmp_path, photometric, shape, grays):
    tags = {"photometric": photometric, "PresentationLUTShape": shape}
    assert shown(tmp_path, [0, 10, 200, 255], np.uint8, bits=8, **tags) == grays


@pytest.mark.parametrize(
    "tags",
    [
        dict.fromkeys(["NumberOfFrames", "PlanarConfiguration", "RescaleSlope", "RescaleIntercept"]),
        dict.fromkeys(["PresentationLUTShape", "VOILUTFunction", "ExtendedOffsetTable", "ExtendedOffsetTableLengths"]),
        {"WindowCenter": "\\", "WindowWidth": "\\"},
        {"VOILUTSequence": [], "ModalityLUTSequence": [], "SharedFunctionalGroupsSequence": []},
        {"VOILUTSequence": sequence()},
        {"ModalityLUTSequence": sequence()},
        {"VOILUTSequence": lookup_table([], 0, 16)},
        {"SharedFunctionalGroupsSequence": sequence(FrameVOILUTSequence=sequence(WindowCenter=None))},
    ],
)
def test_empty_optional_elements_count_as_absent(tmp_path, tags):
    assert shown(tmp_path, [0, 803, 1606, 4095], bits=12, **tags) == [0, 50, 100, 255]


@pytest.mark.skipif(find_spec("pylibjpeg") is not None, reason="these decoders are installed")
@pytest.mark.parametrize(("syntax", "plugin"), [(JPEGExtended12Bit, "libjpeg"), (HTJ2KLossless, "openjpeg")])
def test_the_advice_names_only_a_decoder_that_can_read_the_file(tmp_path, syntax, plugin):
    file = pydicom.dcmread(dicom(tmp_path / "scan.dcm", np.zeros((8, 8), np.uint16), bits=12))
    file.file_meta.TransferSyntaxUID = syntax
    file.PixelData = encapsulate([b"\xff\xd8\xff\xd9"])
    file.save_as(tmp_path / "scan.dcm")
    with pytest.raises(UnskewError, match=f"; run: pip install pylibjpeg pylibjpeg-{plugin}$"):
        read_image(tmp_path / "scan.dcm", 8)
