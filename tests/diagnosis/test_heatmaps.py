import copy

import numpy as np
import pytest
import torch
from torch import nn

from unskew.diagnosis.heatmaps import heatmaps, log_odds, without_detail
from unskew.metrics.maps import mean_map
from unskew.models.architecture import Architecture
from unskew.models.encoder import Classifier, Encoder
from unskew.models.user_module import from_module

ROW, COLUMN = 3, 12


class OnePixel(nn.Module):
    """Its one feature is the red value of one pixel."""

    seen = 0

    def forward(self, images):
        self.seen += len(images)
        return images[:, :1, ROW, COLUMN]


class Function(nn.Module):
    """Calls a function on NumPy arrays, so it has no gradient."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, images):
        return torch.from_numpy(self.function(images.numpy()))


def wrapped(function, images):
    """Return a classifier of a function that gives the second class's logit."""
    return from_module(Function(function), images, ["a", "b"]).original


def classifier(*weights, encoder=None):
    encoder = encoder or Encoder(Architecture(kind="mlp", name="mlp", image_size=16), OnePixel())
    model = Classifier(encoder, list("abc"[: len(weights)]))
    model.head.load_state_dict({"weight": torch.tensor(weights)[:, None], "bias": torch.zeros(len(weights))})
    return model.eval()


def dots(count):
    images = torch.full((count, 3, 16, 16), 0.25)
    images[:, :, ROW, COLUMN] = 1
    return images


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_only_the_tile_with_the_deciding_pixel_lowers_the_score(batch_size):
    maps, logits = heatmaps([classifier(0.0, 4.0)], dots(2), torch.tensor([1, 0]), batch_size=batch_size)
    assert logits.tolist() == [[[0, 4], [0, 4]]]
    assert maps[0, :, ROW, COLUMN].tolist() == pytest.approx([3, -3])  # 4 × (1 − 0.25), for "b" and against "a"
    rows, columns = np.nonzero(maps[0].abs().numpy() > 1e-4)[1:]
    assert abs(rows - ROW).max() <= 5 and abs(columns - COLUMN).max() <= 5


def test_shifted_tiles_find_a_place_that_is_smaller_than_a_tile():
    for images, tilings in ((dots(20), 1), (dots(1), 4)):
        mean = heatmaps([classifier(0.0, 4.0)], images, tilings=tilings)[0][0].mean(dim=0)
        # Each shift adds 3/4 if its tile or margin hides the pixel, and 2/3 of that if the pixel is one cell beyond.
        expected = [0, 0.5, 1.25, 2, 2.75, 3, 3, 3, 2.75, 2]
        assert mean[ROW, COLUMN - 6 :].tolist() == pytest.approx(expected, abs=1e-4)


def test_without_targets_each_model_explains_its_own_prediction():
    maps, _ = heatmaps([classifier(0.0, 4.0), classifier(2.0, 0.0)], dots(1))
    assert maps[:, 0, ROW, COLUMN].tolist() == pytest.approx([3, 1.5])


def test_two_heads_on_one_encoder_cost_as_much_as_one():
    first = classifier(0.0, 4.0)
    alone, second = copy.deepcopy(first), classifier(1.0, 0.0, encoder=first.encoder)
    heatmaps([first, second], dots(1))
    heatmaps([alone], dots(1))
    assert first.encoder.backbone.seen == alone.encoder.backbone.seen


def test_hiding_removes_a_mark_and_keeps_the_large_shapes():
    halves = torch.full((1, 3, 64, 48), 0.25)
    halves[..., 32:, :] = 0.75
    marked = halves.clone()
    marked[..., 4:12, 36:42] = 1
    away_from_the_edge = np.r_[:30, 34:64]
    torch.testing.assert_close(without_detail(marked)[..., away_from_the_edge, :], halves[..., away_from_the_edge, :])


def test_a_coloured_mark_on_a_gray_gradient_leaves_no_tint():
    image = torch.linspace(0.2, 0.8, 64).expand(1, 3, 64, 64).clone()
    image[..., 28:36, 28:36] = torch.tensor([1.0, 0, 0])[:, None, None]
    red, green, blue = without_detail(image)[0]
    assert torch.equal(red, green) and torch.equal(red, blue)


def test_a_mark_is_found_although_hiding_any_tile_raises_the_score():
    images = dots(8)
    images[:, 1] += 0.01 * (-1) ** torch.arange(16)  # stripes, which the fill removes

    def mark_or_missing_stripes(pixels):
        contrast = np.abs(pixels[:, 1, :, 1::2] - pixels[:, 1, :, ::2])
        is_damaged = (contrast < 0.01).any(axis=(1, 2))
        return 4 * pixels[:, 0, ROW, COLUMN] + 2 * is_damaged

    maps, _ = heatmaps([wrapped(mark_or_missing_stripes, images)], images, torch.ones(8, dtype=torch.long))
    mean = mean_map(maps[0].numpy(), "b", {})
    assert (mean.verdict, mean.peak) == ("focused", ((COLUMN + 0.5) / 16, (ROW + 0.5) / 16))
    assert mean.signed[ROW, COLUMN] == pytest.approx(3) and mean.signed[12, 3] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 48, 80), torch.float32), ((3, 75, 35), torch.float64), ((5, 12, 20), torch.float32)]
)
def test_a_plain_function_is_explained_on_normalised_images_of_any_shape(shape, dtype):
    row, column = int(0.8 * shape[1]), int(0.3 * shape[2])
    images = torch.full((8, *shape), -40.0, dtype=dtype)
    images[:, :, row, column] = 60
    model = wrapped(lambda pixels: pixels[:, 0, row, column] / 20, images)
    maps, logits = heatmaps([model], images)
    mean = mean_map(maps[0].numpy(), "b", {})
    assert logits[0].tolist() == [[0, 3]] * 8
    assert mean.verdict == "focused" and mean.peak == pytest.approx((0.3, 0.8), abs=1 / 16)
    assert mean.signed.max() == pytest.approx(5, abs=1e-4)  # (60 + 40) / 20


def test_a_model_that_changes_its_input_in_place_changes_neither_the_images_nor_the_map():
    def scaling_in_place(pixels):
        pixels *= 4
        return pixels[:, 0, ROW, COLUMN]

    images = dots(1)
    maps, _ = heatmaps([wrapped(scaling_in_place, dots(2))], images)
    assert torch.equal(images, dots(1))
    assert maps[0, 0, ROW, COLUMN].item() == pytest.approx(3)


def test_log_odds_follow_from_the_probabilities():
    logits = torch.tensor([[0.2, 0.3, 0.5]] * 2).log()
    assert log_odds(logits, torch.tensor([0, 2])).tolist() == pytest.approx([np.log(0.25), 0], abs=1e-6)
