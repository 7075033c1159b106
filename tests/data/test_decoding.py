import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.data.builders import noise, picture, png
from unskew.errors import UnskewError
from unskew.images.decoding import image_shape, read_image

# How a camera stores an upright image under each EXIF orientation.
STORED = {
    1: lambda upright: upright,
    2: np.fliplr,
    3: lambda upright: np.rot90(upright, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda upright: np.rot90(upright, 2).T,
    8: lambda upright: np.rot90(upright, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    ("suffix", "scale", "options"),
    [
        (".jpg", 1, {"quality": 100}),
        (".png", 1, {}),
        (".webp", 1, {"lossless": True}),
        (".tif", 1, {}),
        (".tif", 1, {"compression": "tiff_lzw"}),
        (".png", 257, {}),
        (".tif", 257, {}),
    ],
)
def test_exif_orientation_is_applied(tmp_path, suffix, scale, options, orientation):
    upright = noise(0, (8, 16))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = STORED[orientation](upright if scale == 1 else upright.astype(np.uint16) * scale)
    path = picture(tmp_path / f"turned{suffix}", stored, exif=exif, **options)
    expected = read_image(picture(tmp_path / "upright.png", upright), 16)
    assert image_shape(path) == (8, 16)
    assert np.abs(read_image(path, 16).astype(int) - expected).max() <= (2 if suffix == ".jpg" else 0)


@pytest.mark.parametrize(
    ("name", "mode", "stored", "shown"),
    [
        ("gray.png", "L", 90, (90, 90, 90)),
        ("bilevel.png", "1", 1, (255, 255, 255)),
        ("gray-alpha.png", "LA", (90, 255), (90, 90, 90)),
        ("alpha.png", "RGBA", (200, 40, 10, 255), (200, 40, 10)),
        ("palette.png", "P", (200, 40, 10), (200, 40, 10)),
        ("palette.gif", "P", (200, 40, 10), (200, 40, 10)),
        ("cmyk.jpg", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("cmyk.tif", "CMYK", (255, 0, 255, 0), (0, 255, 0)),
        ("LOUD.JPG", "L", 128, (128, 128, 128)),
        ("plain.bmp", "RGB", (1, 2, 3), (1, 2, 3)),
    ],
)
def test_every_colour_mode_becomes_rgb(tmp_path, name, mode, stored, shown):
    Image.new(mode, (9, 5), stored).save(tmp_path / name)
    pixels = read_image(tmp_path / name, 4)
    assert pixels.dtype == np.uint8
    assert pixels.tolist() == [[list(shown)] * 4] * 4


def test_the_format_is_told_by_the_content_and_not_the_suffix(tmp_path):
    path = picture(tmp_path / "really-png.jpg", noise(0), format="PNG")
    assert (read_image(path, 8) == noise(0)).all()


def test_a_wide_image_is_squeezed_so_that_its_edges_stay_in_view(tmp_path):
    wide = np.zeros((10, 100), dtype=np.uint8)
    wide[:, :20] = 255
    row = read_image(picture(tmp_path / "wide.png", wide), 10)[5, :, 0]
    assert row[0] == 255
    assert (row[3:] == 0).all()


def test_shrinking_averages_fine_stripes_rather_than_picking_one(tmp_path):
    stripes = np.tile(np.array([0, 200], dtype=np.uint8), (64, 32))
    assert read_image(picture(tmp_path / "stripes.png", stripes), 8).astype(int) == pytest.approx(100, abs=5)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp"])
def test_a_truncated_file_is_refused_by_name(tmp_path, suffix):
    path = picture(tmp_path / f"cut{suffix}", noise(0, (64, 64, 3)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UnskewError, match=rf"cut\{suffix}: it cannot be decoded"):
        read_image(path, 8)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "there is no such file"),
        (lambda path: path.mkdir(), "it is a folder"),
        (lambda path: path.touch(), "it is damaged, or not an image"),
        (lambda path: path.write_text("<html>404</html>"), "it is damaged, or not an image"),
    ],
)
def test_what_is_not_an_image_is_refused_with_the_reason(tmp_path, make, reason):
    make(tmp_path / "a.png")
    with pytest.raises(UnskewError, match=f"a.png: {reason}"):
        read_image(tmp_path / "a.png", 8)


@pytest.mark.parametrize("side", [9_000, 50_000])
def test_an_image_beyond_the_limit_is_refused_from_its_header_alone(tmp_path, side):
    with pytest.raises(UnskewError, match="more than the limit of 80 million pixels"):
        read_image(png(tmp_path / "slide.png", side, side, 8, 0, lines=[]), 8)


def test_an_image_at_the_limit_is_accepted(tmp_path):
    (tmp_path / "large.pgm").write_bytes(b"P5 10000 8000 255\n")
    assert image_shape(tmp_path / "large.pgm") == (8_000, 10_000)


@pytest.mark.parametrize(("width", "height"), [(79_000_000, 1), (1, 79_000_000)])
def test_an_extremely_long_image_is_refused_from_its_header_alone(tmp_path, width, height):
    with pytest.raises(UnskewError, match=r"the limit for a side is 1,000,000 pixels; cut it into tiles"):
        read_image(png(tmp_path / "line.png", width, height, 8, 0, lines=[]), 8)
