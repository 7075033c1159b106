import io

import numpy as np
import pytest
from PIL import Image

from unskew.diagnosis.examples import distinct_images, units_first
from unskew.diagnosis.measurements import heatmap_share, region_statistics
from unskew.images.sources import ImageArray


def test_region_statistics_of_one_red_pixel():
    images = np.zeros((1, 5, 5, 3), dtype=np.uint8)
    images[0, 0, 3, 0] = 255  # in the top right cell, of 2×3 pixels
    found = region_statistics(images, np.array([0, 2, 5]))[0]
    assert found[:, 0, 1] == pytest.approx([1 / 18, 1 / 3, 0, 3 * (1 / 3) / 2 / 6, 1])
    assert not found[:, :, 0].any() and not found[:, 1].any()


def test_a_box_takes_its_part_of_the_heatmap_cells_that_it_cuts():
    assert heatmap_share(np.array([[0.0, 6], [1, 1]]), (0.75, 0, 1, 0.5)) == pytest.approx(3 / 8)


def test_examples_come_from_different_units_first():
    assert units_first(np.array([4, 3, 2, 1, 0]), np.array([7, 8, 9, 9, 9])).tolist() == [4, 1, 0, 3, 2]


def test_copies_of_an_example_are_left_out():
    small = np.random.default_rng(0).integers(40, 200, size=(2, 6, 6), dtype=np.uint8)
    first, other = (Image.fromarray(pixels).resize((48, 48)).convert("RGB") for pixels in small)
    first.resize((30, 30)).save(compressed := io.BytesIO(), "JPEG", quality=60)
    blank = np.zeros((48, 48, 3), dtype=np.uint8)
    stack = np.stack([first, first, Image.open(compressed).resize((48, 48)), np.array(first) + 20, blank, blank, other])
    assert list(distinct_images(ImageArray("copies", lambda: stack, np.arange(7)), range(7), 8)) == [0, 4, 6]
