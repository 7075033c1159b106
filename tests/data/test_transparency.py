import struct

import numpy as np
import pytest
from PIL import Image

from tests.data.builders import colour_tiff, png
from unskew.images.decoding import read_image

ALPHA = np.array([[0, 255], [51, 204]], dtype=np.uint8)
# Gray 100 on white: 100 a + 255 (1 - a), at an opacity a of 0, 1, 0.2 and 0.8.
ON_WHITE = [255, 100, 224, 131]


def grays(path):
    pixels = read_image(path, 2).astype(int)
    assert np.ptp(pixels, axis=-1).max() <= 1
    return pixels[..., 0].ravel().tolist()


@pytest.mark.parametrize(
    ("suffix", "mode", "options"),
    [
        (".png", "RGBA", {}),
        (".png", "LA", {}),
        (".tif", "RGBA", {}),
        (".tif", "LA", {}),
        (".webp", "RGBA", {"lossless": True}),
        (".jp2", "RGBA", {}),
        (".avif", "RGBA", {"quality": 100}),
    ],
)
def test_an_alpha_channel_is_composited_on_white(tmp_path, suffix, mode, options):
    image = Image.new("L", (2, 2), 100).convert(mode)
    image.putalpha(Image.fromarray(ALPHA))
    image.save(tmp_path / f"drawing{suffix}", **options)
    assert grays(tmp_path / f"drawing{suffix}") == pytest.approx(ON_WHITE, abs=suffix == ".avif")


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_a_transparent_palette_entry_is_white(tmp_path, suffix):
    image = Image.frombytes("P", (2, 2), bytes([0, 1, 1, 0]))
    image.putpalette([0, 0, 0, 9, 9, 9])
    image.save(tmp_path / f"drawing{suffix}", transparency=0)
    assert grays(tmp_path / f"drawing{suffix}") == [255, 9, 9, 255]


@pytest.mark.parametrize(
    ("depth", "colour_type", "line", "transparent", "shown"),
    [
        (1, 0, bytes([0b01000000]), [0], [255, 255]),
        (1, 0, bytes([0b01000000]), [1], [0, 255]),
        (2, 0, bytes([0b01100000]), [1], [255, 170]),
        (4, 0, bytes([0x35]), [5], [51, 255]),
        (8, 0, bytes([7, 8]), [7], [255, 8]),
        (8, 2, bytes([7, 7, 7, 8, 8, 8]), [7] * 3, [255, 8]),
        (16, 0, struct.pack(">2H", 25700, 25701), [25700], [255, 100]),
        (16, 2, struct.pack(">6H", *[25700] * 5, 25701), [25700] * 3, [255, 100]),
    ],
)
def test_the_value_that_a_png_calls_transparent_is_white(tmp_path, depth, colour_type, line, transparent, shown):
    chunks = {b"tRNS": np.array(transparent, dtype=">u2").tobytes()}
    assert grays(png(tmp_path / "drawing.png", 2, 2, depth, colour_type, [line] * 2, chunks)) == shown * 2


@pytest.mark.parametrize(("colour_type", "bands"), [(4, 1), (6, 3)])
def test_a_16_bit_png_is_composited_on_white(tmp_path, colour_type, bands):
    values = np.dstack([np.full((2, 2, bands), 100), ALPHA]) * 257
    lines = [line.astype(">u2").tobytes() for line in values]
    assert grays(png(tmp_path / "drawing.png", 2, 2, 16, colour_type, lines)) == ON_WHITE


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("premultiplied", [False, True])
def test_a_16_bit_tiff_is_composited_on_white(tmp_path, planar, premultiplied):
    gray = ALPHA / 255 * 100 if premultiplied else np.full((2, 2), 100)
    values = (np.dstack([gray, gray, gray, ALPHA]) * 257.0).round()
    path = colour_tiff(tmp_path / "drawing.tif", values, "<", False, planar, {338: 1 if premultiplied else 2})
    assert grays(path) == ON_WHITE


def test_a_16_bit_image_that_is_half_transparent_everywhere_is_not_taken_for_opaque(tmp_path):
    line = struct.pack(">4H", 0, 32767, 0, 32767)
    assert grays(png(tmp_path / "drawing.png", 2, 2, 16, 4, [line] * 2)) == [128] * 4
