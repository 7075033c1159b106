import numpy as np
import pytest

from unskew.metrics.maps import mean_map


def noise(count, seed):
    """Return maps whose 4×4 tiles are independent, and shifted at random."""
    random = np.random.default_rng(seed)
    tiles = random.normal(size=(count, 5, 5)).repeat(4, axis=1).repeat(4, axis=2)
    shifts = random.integers(4, size=(count, 2))
    return np.stack([one[y : y + 16, x : x + 16] for one, (y, x) in zip(tiles, shifts, strict=True)]).astype("f4")


def test_the_peak_is_across_and_then_down_and_the_middle_of_a_flat_top():
    maps = np.zeros((6, 16, 16), dtype=np.float32)
    maps[:, 1:4, 11:14], maps[:, 15, :3] = 2, -2
    mean = mean_map(maps, "sick", {})
    assert (mean.peak, mean.verdict) == ((12.5 / 16, 2.5 / 16), "focused")
    assert mean.peak_share == pytest.approx(9 / 12)
    assert (mean.mean_map[2][12], mean.mean_map[15][0], mean.against_map[15][0]) == (2, 0, 2)


def test_a_flat_top_that_reaches_the_corner_peaks_in_its_middle():
    maps = np.zeros((6, 16, 16), dtype=np.float32)
    maps[:, :3, :3] = 2
    assert mean_map(maps, "", {}).peak == (1.5 / 16, 1.5 / 16)


@pytest.mark.parametrize(("height", "is_clear"), [(0.4, False), (0.6, True)])
def test_a_place_that_hardly_moves_the_score_is_no_clear_peak(height, is_clear):
    maps = np.zeros((6, 16, 16), dtype=np.float32)
    maps[:, 4:7, 4:7] = height
    assert (mean_map(maps, "", {}).verdict == "focused") == is_clear
    assert (mean_map(-maps, "", {}).against_peak is not None) == is_clear


@pytest.mark.parametrize("count", [5, 20, 100])
def test_noise_is_rarely_called_a_peak(count):
    assert sum(mean_map(10 * noise(count, seed), "", {}).verdict == "focused" for seed in range(100)) <= 5


def test_one_image_or_one_patient_does_not_make_a_peak():
    maps = noise(20, 0)
    maps[:4, 2:6, 2:6] += 100
    assert mean_map(maps, "", {}).verdict == "focused"
    assert mean_map(maps, "", {}, units=np.arange(20) // 4).verdict == "diffuse"
    assert mean_map(maps, "", {}, units=np.arange(20) // 5).verdict == "too-few-images"


def test_weights_give_a_weighted_mean():
    maps = np.float32([1, 5])[:, None, None] * np.ones((16, 16), dtype=np.float32)
    assert mean_map(maps, "", {}, weights=np.float32([30, 10])).mean_map[0][0] == 2


def test_a_model_that_ignores_its_input_has_no_clear_peak():
    mean = mean_map(np.zeros((9, 16, 16), dtype=np.float32), "", {})
    assert (mean.verdict, mean.peak_share) == ("diffuse", 0)
