"""A model that follows a mark errs on the same rows as a perfect model with wrong labels. Only the images differ."""

import numpy as np
import pandas as pd
import pytest

from unskew.data.dataset import Data
from unskew.diagnosis.measurements import MeasuredImages
from unskew.diagnosis.slices import SearchData, confirming_half, find_slices
from unskew.images.cache import decode
from unskew.images.sources import ImageArray
from unskew.metrics.slices import Outcomes

ROWS = 300
CORNER, CENTRE, EVERYWHERE = np.s_[:4, 12:], np.s_[4:8, 8:12], np.s_[:, :]


def slices(bright, agreement, **properties):
    """The model predicts class 1 where a part of the image is bright, which agrees with this share of the labels."""
    generator = np.random.default_rng(0)
    predicted = generator.random(ROWS) < 0.5
    labels = (predicted == (generator.random(ROWS) < agreement)).astype(int)
    pixels = generator.integers(100, size=(ROWS, 16, 16, 1), dtype=np.uint8).repeat(3, axis=3)
    pixels[predicted, *bright] += 150
    images, frame = ImageArray(str(bright), lambda: pixels, np.arange(ROWS)), pd.DataFrame({"split": [""] * ROWS})
    measured = MeasuredImages.of(
        frame[[]].assign(**{name: f(pixels) for name, f in properties.items()}), decode(images, 16)
    )
    features, logits = np.float32(generator.normal(size=(ROWS, 4))), np.float32(np.c_[~predicted, predicted])
    rows = Outcomes(features, labels, logits, np.arange(ROWS), measured.values)
    dataset = Data(name="", rows=frame, attributes=frame[[]], others=frame[[]], images=images, root=None)
    data = SearchData(dataset, ["0", "1"], rows, np.ones(ROWS, dtype=bool), measured=measured)
    confirming = confirming_half(rows.units, rows.labels, data.searched, 0)
    return [(one.result, rows.wrong[one.members].mean()) for one in find_slices(data, confirming)]


@pytest.mark.parametrize("properties", [{}, {"contrast": lambda pixels: pixels.std(axis=(1, 2, 3))}])
def test_a_mark_in_a_corner_is_confirmed_in_both_classes_even_if_it_changes_a_property(properties):
    found = {
        (one.label, one.rule.relation, one.rule.box, one.confirmed, errors)
        for one, errors in slices(CORNER, 0.85, **properties)
    }
    assert found == {("0", "above", (0.75, 0, 1, 0.25), True, 1), ("1", "below", (0.75, 0, 1, 0.25), True, 1)}


@pytest.mark.parametrize(
    ("bright", "agreement"),
    [(EVERYWHERE, 0.85), (CENTRE, 0.85), (CORNER, 0.5)],
    ids=["wrong labels", "it may be the finding itself", "random labels"],
)
def test_the_same_errors_are_proposed_but_not_confirmed_without_such_a_mark(bright, agreement):
    assert [(one.confirmed, errors) for one, errors in slices(bright, agreement)] == [(False, 1), (False, 1)]


def test_a_heatmap_raises_the_weight_of_the_region_that_it_covers():
    pixels = np.zeros((1, 8, 8, 3), dtype=np.uint8)
    measured = MeasuredImages.of(
        pd.DataFrame({"size": [8]}), decode(ImageArray("one", lambda: pixels, np.arange(1)), 8)
    )
    weights = measured.prior(np.array([[0.0, 1], [0, 0]]))
    assert weights.tolist() == pytest.approx([1, *[0.0125, 0.1625, 0.0125, 0.0125] * 5])
