"""Odd metadata never makes sound pixels unreadable."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.data.builders import colour_tiff, noise, picture, png
from unskew.errors import UnskewError
from unskew.images.decoding import image_shape, read_image

LARGE = zlib.compress(bytes(1_500_000))
LINES = [line.tobytes() for line in noise(0)]


def exif(*entries):
    """An EXIF block of (tag, type, count, four bytes of value) entries."""
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + packed + bytes(4)


UPSIDE_DOWN = (274, 3, 1, b"\3")


@pytest.mark.parametrize("position", ["before", "after"])
@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (b"iCCP", b"profile\0\0" + LARGE),
        (b"iCCP", b"profile\0\7odd"),
        (b"zTXt", b"comment\0\0" + LARGE),
        (b"iTXt", b"comment\0\1\0\0\0" + LARGE),
        (b"eXIf", b"not exif at all"),
        (b"tEXt", b"Raw profile type exif\0\nexif\n4\nnot hex"),
        (b"pHYs", b"\1"),
        (b"gAMA", b""),
    ],
    ids=lambda value: value[:4].decode(),
)
def test_a_png_with_an_odd_chunk_is_read(tmp_path, kind, body, position):
    path = png(tmp_path / "odd.png", 8, 8, 8, 2, LINES, **{position: {kind: body}})
    assert (read_image(path, 8) == noise(0)).all()
    assert image_shape(path) == (8, 8)


def test_a_16_bit_png_with_a_large_profile_keeps_its_depth_and_orientation(tmp_path):
    lines = [(line.astype(np.uint16) << 4).astype(">u2").tobytes() for line in noise(0)]
    path = png(tmp_path / "odd.png", 8, 8, 16, 2, lines, {b"iCCP": b"p\0\0" + LARGE, b"eXIf": exif(UPSIDE_DOWN)})
    assert (read_image(path, 8) == noise(0)[::-1, ::-1]).all()


def test_a_wrong_checksum_on_a_comment_is_ignored(tmp_path):
    path = png(tmp_path / "odd.png", 8, 8, 8, 2, LINES, {b"tEXt": b"comment\0before"})
    path.write_bytes(path.read_bytes().replace(b"before", b"edited"))
    assert (read_image(path, 8) == noise(0)).all()


def test_odd_metadata_does_not_hide_truncated_pixels(tmp_path):
    path = png(tmp_path / "odd.png", 8, 8, 8, 2, LINES, {b"iCCP": b"p\0\0" + LARGE})
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnskewError, match=r"odd\.png"):
        read_image(path, 8)


@pytest.mark.parametrize(
    ("marker", "body", "turned"),
    [
        (0xE0, b"JFIF\0", False),
        (0xE2, b"ICC_PROFILE\0", False),
        (0xEE, b"Adobe", False),
        (0xE1, b"Exif\0\0not exif at all", False),
        (0xE1, b"Exif\0\0" + exif(UPSIDE_DOWN, (282, 2, 4, b"abc"), (296, 3, 1, b"\2")), True),
        (0xE1, b"Exif\0\0" + exif(UPSIDE_DOWN, (282, 1, 1, b"H"), (296, 3, 1, b"\2")), True),
    ],
)
def test_a_jpeg_with_an_odd_segment_is_read(tmp_path, marker, body, turned):
    plain = picture(tmp_path / "plain.jpg", noise(0))
    data = plain.read_bytes()
    (tmp_path / "odd.jpg").write_bytes(data[:2] + struct.pack(">BBH", 255, marker, len(body) + 2) + body + data[2:])
    assert (read_image(tmp_path / "odd.jpg", 8) == np.rot90(read_image(plain, 8), 2 * turned)).all()


@pytest.mark.parametrize("suffix", [".webp", ".avif"])
def test_damaged_exif_is_ignored_in_other_formats(tmp_path, suffix):
    tags = Image.Exif()
    tags[271] = "camera"
    path = picture(tmp_path / f"odd{suffix}", noise(0), exif=tags)
    expected = read_image(path, 8)
    path.write_bytes(path.read_bytes().replace(b"MM\0*", b"????").replace(b"II*\0", b"????"))
    assert (read_image(path, 8) == expected).all()


@pytest.mark.parametrize("tags", [{700: [1, 2, 3]}, {40965: 8}, {34665: [1, 2, 3]}], ids=str)
def test_a_tiff_with_an_odd_tag_is_read(tmp_path, tags):
    path = colour_tiff(tmp_path / "odd.tif", noise(0).astype(np.uint16) * 257, "<", False, tags=tags)
    assert (read_image(path, 8) == noise(0)).all()
