import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.data.builders import colour_tiff, dicom, noise, picture, png
from unskew.images.decoding import read_image


def in_12_bits(gray):
    return np.round(gray * (4095 / 255)).astype(np.uint16)


# Each takes a path without a suffix and 8-bit grays, held in 16 bits.
COPIES = {
    "16-bit PNG": lambda path, gray: picture(path, gray * 257, format="PNG"),
    "16-bit PNG, shifted": lambda path, gray: picture(path, gray << 8, format="PNG"),
    "12-bit PNG": lambda path, gray: picture(path, in_12_bits(gray), format="PNG"),
    "12-bit PNG, shifted": lambda path, gray: picture(path, gray << 4, format="PNG"),
    "8 bits in a 16-bit PNG": lambda path, gray: picture(path, gray, format="PNG"),
    "16-bit TIFF": lambda path, gray: picture(path, gray * 257, format="TIFF"),
    "big-endian TIFF": lambda path, gray: picture(path, in_12_bits(gray).astype(">u2"), format="TIFF"),
    "float TIFF": lambda path, gray: picture(path, (gray / 255).astype(np.float32), format="TIFF"),
    "16-bit PGM": lambda path, gray: picture(path, gray * 257, format="PPM"),
    "MONOCHROME2": lambda path, gray: dicom(path, in_12_bits(gray), bits=12),
    "MONOCHROME1, 8 bits": lambda path, gray: dicom(path, (255 - gray).astype(np.uint8), "MONOCHROME1", 8),
    "MONOCHROME1, 12 bits": lambda path, gray: dicom(path, 4095 - in_12_bits(gray), "MONOCHROME1", 12),
    "MONOCHROME1, 12 bits shifted": lambda path, gray: dicom(path, 4095 - (gray << 4), "MONOCHROME1", 12),
    "MONOCHROME1, 12 bits called 16": lambda path, gray: dicom(path, 4095 - in_12_bits(gray), "MONOCHROME1"),
    "MONOCHROME1, 16 bits": lambda path, gray: dicom(path, 65535 - gray * 257, "MONOCHROME1"),
    "MONOCHROME1, 16 bits shifted": lambda path, gray: dicom(path, 65535 - (gray << 8), "MONOCHROME1"),
    "MONOCHROME1, with a window": lambda path, gray: dicom(
        path, 4095 - in_12_bits(gray), "MONOCHROME1", 12, WindowCenter=2048, WindowWidth=4096
    ),
}


@pytest.mark.parametrize("copy", COPIES)
def test_an_x_ray_has_the_same_pixels_however_it_was_saved(tmp_path, copy):
    for darkest, brightest in [(0, 255), (12, 190), (0, 50), (200, 250)]:
        gray = np.random.default_rng(0).integers(darkest, brightest + 1, (40, 48), dtype=np.uint8)
        expected = read_image(picture(tmp_path / "8-bit.png", gray), 32)
        assert (read_image(COPIES[copy](tmp_path / "copy", gray.astype(np.uint16)), 32) == expected).all()


def test_real_x_rays_have_the_same_pixels_however_they_were_saved(tmp_path, public_data):
    paths = sorted((public_data("nih-cxr") / "nih-cxr/images").glob("*.png"))[::50]
    assert paths
    for path in paths:
        with Image.open(path) as image:
            gray = np.asarray(image.convert("L")).astype(np.uint16)
        for save in COPIES.values():
            assert (read_image(save(tmp_path / "copy", gray), 48) == read_image(path, 48)).all()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_scanners_bits_fill_all_256_grays_and_none_is_clipped(tmp_path, bits, suffix):
    ramp = np.linspace(0, 2**bits - 1, 64 * 64).round().astype(np.uint16).reshape(64, 64)
    shown = read_image(picture(tmp_path / f"ramp{suffix}", ramp), 64)[..., 0]
    assert shown.ravel() == pytest.approx(np.linspace(0, 255, 64 * 64), abs=0.7)


def test_a_dim_12_bit_image_is_not_stretched_to_white(tmp_path):
    values = np.array([[100, 803], [1606, 2049]], dtype=np.uint16)
    assert read_image(picture(tmp_path / "dim.png", values), 2)[..., 0].tolist() == [[6, 50], [100, 128]]


def test_values_of_no_bit_depth_are_stretched_between_their_extremes(tmp_path):
    values = np.array([[-1000, 0], [np.nan, 4100]], dtype=np.float32)
    assert read_image(picture(tmp_path / "units.tif", values), 2)[..., 0].tolist() == [[0, 50], [0, 255]]


def test_a_16_bit_tiff_whose_zero_is_white_is_inverted(tmp_path):
    values = np.array([[0, 4095], [803, 3292]], dtype=np.uint16)
    path = picture(tmp_path / "film.tif", values, tiffinfo={ExifTags.Base.PhotometricInterpretation: 0})
    assert read_image(path, 2)[..., 0].tolist() == [[255, 0], [205, 50]]


@pytest.mark.parametrize(("colour_type", "bands"), [(2, [0, 1, 2]), (6, [0, 1, 2, 3]), (4, [0, 3])])
def test_12_bits_in_a_png_of_several_channels_keep_their_levels(tmp_path, colour_type, bands):
    colours = noise(0, (8, 8, 4))
    colours[..., 3] = 255
    lines = [line.tobytes() for line in in_12_bits(colours[..., bands]).astype(">u2", order="C")]
    shown = read_image(png(tmp_path / "deep.png", 8, 8, 16, colour_type, lines), 8)
    assert (shown == colours[..., [0, 0, 0] if colour_type == 4 else [0, 1, 2]]).all()


@pytest.mark.parametrize("deflated", [False, True])
@pytest.mark.parametrize("order", "<>")
def test_12_bits_in_a_colour_tiff_keep_their_levels(tmp_path, order, deflated):
    path = colour_tiff(tmp_path / "deep.tif", in_12_bits(noise(0)), order, deflated)
    assert (read_image(path, 8) == noise(0)).all()


@pytest.mark.parametrize("deflated", [False, True])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("bands", "white"), [(3, 65535), (3, 4095), (1, 65535)])
def test_a_planar_tiff_has_the_pixels_of_its_interleaved_copy(tmp_path, order, deflated, bands, white):
    values = np.random.default_rng(0).integers(white + 1, size=(8, 8, bands))
    shown = read_image(colour_tiff(tmp_path / "planar.tif", values, order, deflated, planar=True), 8)
    assert np.abs(shown - values * 255 / white).max() <= 0.501


# A dark 12-bit image, which fits in 10 bits. Its grays are 255 / 4095 of these values.
DARK = np.array([[0, 83], [163, 803]], dtype=np.uint16)


def dark_pgm(path):
    path.write_bytes(b"P5 2 2 4095\n" + DARK.astype(">u2").tobytes())


def dark_png(scale):
    lines = [line.astype(">u2").tobytes() for line in (DARK * scale).round()]
    return lambda path: png(path, 2, 2, 16, 0, lines, {b"sBIT": bytes([12])})


def dark_packed_tiff(path):
    packed = [struct.pack(">I", int(left) << 20 | int(right) << 8)[:3] for left, right in DARK]
    words = np.frombuffer(b"".join(packed), "<u2").reshape(1, 3, 1)
    colour_tiff(path, words, "<", False, tags={256: 2, 257: 2, 258: 12})


def dark_jpeg_2000(path):
    # Samples are stored less half of their range, so this is the same code stream as that of a 12-bit image.
    data = bytearray(picture(path, DARK + 2**15 - 2**11, format="JPEG2000", no_jp2=True).read_bytes())
    data[42] = 11
    path.write_bytes(data)


@pytest.mark.parametrize(
    "write",
    [
        dark_pgm,
        dark_png(1),
        dark_png(16),
        dark_png(65535 / 4095),
        dark_packed_tiff,
        lambda path: colour_tiff(path, DARK[..., None], "<", False, tags={281: 4095}),
        lambda path: colour_tiff(path, np.dstack([DARK] * 3), ">", True, tags={281: [4095] * 3}),
        dark_jpeg_2000,
    ],
)
def test_the_depth_that_a_header_states_holds_for_a_dark_image(tmp_path, write):
    write(tmp_path / "dark")
    assert read_image(tmp_path / "dark", 2)[..., 0].ravel().tolist() == [0, 5, 10, 50]
