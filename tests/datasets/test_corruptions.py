import colorsys

import numpy as np
import pytest
from PIL import Image

from unskew.datasets.corruptions import corrupt, corruptions

PHOTOGRAPH = np.random.default_rng(0).random((60, 80, 3), dtype=np.float32)
NOISE = np.random.default_rng(1).integers(0, 256, (2, 32, 32, 3), dtype=np.uint8)


def applied(name, pixels, photographs=(PHOTOGRAPH,)):
    return corrupt(pixels, corruptions(photographs)[name], np.random.default_rng(0)).astype(int)


def plain(color, count=1):
    return np.full((count, 32, 32, 3), color, dtype=np.uint8)


def one_red_pixel():
    pixels = plain(0, count=2)
    pixels[0, 16, 16, 0] = 255
    return pixels


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("brightness", lambda hue, saturation, value: (hue, saturation, min(1, value + 0.3))),
        ("saturate", lambda hue, saturation, value: (hue, min(1, 2.5 * saturation + 0.2), value)),
    ],
)
def test_hsv_corruptions_agree_with_colorsys(name, change):
    pixels = NOISE[:1].copy()
    pixels[0, 0, :3] = [(0, 0, 0), (100, 100, 100), (255, 255, 255)]
    expected = [colorsys.hsv_to_rgb(*change(*colorsys.rgb_to_hsv(*rgb))) for rgb in pixels.reshape(-1, 3) / 255]
    assert np.abs(applied(name, pixels).reshape(-1, 3) - 255 * np.array(expected)).max() < 0.501


def test_contrast_shrinks_each_channel_of_each_image_about_its_own_mean():
    pixels = plain((0, 40, 90), count=2)
    pixels[0, 16:] = (200, 80, 90)
    result = applied("contrast", pixels)
    assert result[0, [0, 31], 0].tolist() == [[85, 57, 90], [115, 63, 90]]
    assert np.array_equal(result[1], pixels[1])


def test_gaussian_noise_has_a_deviation_of_a_tenth_and_is_clipped():
    result = applied("gaussian noise", plain(128, count=20))
    assert (result.mean(), result.std()) == pytest.approx((128, 25.5), abs=0.3)
    assert applied("gaussian noise", plain(0)).max() < 128


def test_frost_mixes_in_one_of_the_photographs():
    photographs = [np.full((40, 32, 3), level / 255, dtype=np.float32) for level in (20, 200)]
    assert np.unique(applied("frost", plain(100, count=20), photographs)).tolist() == [75 + 9, 75 + 90]


def test_frost_is_a_crop_of_the_photograph():
    [result] = applied("frost", plain(0))
    crops = [PHOTOGRAPH[top : top + 32, left : left + 32] for top in range(29) for left in range(49)]
    assert min(np.abs(result - 0.45 * 255 * crop).max() for crop in crops) < 0.501


def test_elastic_moves_the_centre_by_the_expected_distance():
    """On a ramp of 8 levels a pixel, a value tells where it came from.

    The centre lies midway between two of the three points, so the affine map gives it the variance 0.96²/3/2.
    Smoothing leaves 1/(4π·0.96²) of the field's variance, 3.2²/3. Together: a deviation of 0.67 px.
    """
    ramps = plain(0, count=600)
    ramps[..., 0], ramps[..., 1] = 8 * np.indices((32, 32))
    result = applied("elastic", ramps)
    shifts = result[:, 16, 16, :2] / 8 - 16
    assert shifts.mean(axis=0) == pytest.approx([0, 0], abs=4 * 0.67 / 600**0.5)
    assert shifts.std(axis=0) == pytest.approx([0.67, 0.67], abs=0.05)
    assert not result[..., 2].any()


def test_gaussian_blur_spreads_a_pixel_as_the_normal_density():
    result = applied("gaussian blur", one_red_pixel())
    assert result[0, 16, 16:20, 0].tolist() == [41, 25, 5, 0]  # 255·exp(−d²/2)/2π
    assert result.sum() == result[0, ..., 0].sum()


def test_defocus_spreads_a_pixel_over_the_nine_within_its_disc():
    expected = plain(0, count=2)
    expected[0, 15:18, 15:18, 0] = 28  # 255/9
    assert np.array_equal(applied("defocus", one_red_pixel()), expected)


def test_impulse_turns_seven_values_in_a_hundred_black_or_white():
    levels, counts = np.unique(applied("impulse", plain(100, count=20)), return_counts=True)
    assert levels.tolist() == [0, 100, 255]
    assert counts / counts.sum() == pytest.approx([0.035, 0.93, 0.035], abs=0.003)


def test_pixelate_agrees_with_pillow_up_to_its_rounding():
    box = Image.Resampling.BOX
    expected = [np.asarray(Image.fromarray(image).resize((20, 20), box).resize((32, 32), box)) for image in NOISE]
    assert np.abs(applied("pixelate", NOISE) - expected).max() <= 1


@pytest.mark.parametrize("name", ["elastic", "gaussian blur", "defocus", "pixelate", "contrast"])
def test_a_plain_image_gets_no_dark_border(name):
    assert np.array_equal(applied(name, plain((250, 120, 3))), plain((250, 120, 3)))


@pytest.mark.parametrize("name", ["gaussian noise", "frost", "elastic", "impulse"])
def test_every_image_gets_its_own_draw(name):
    first, second = applied(name, NOISE[[0, 0]])
    assert not np.array_equal(first, second)
