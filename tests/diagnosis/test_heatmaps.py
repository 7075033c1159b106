import copy

import numpy as np
import pytest
import torch
from torch import nn

from unskew.diagnosis.heatmaps import heatmaps, log_odds, without_detail
from unskew.models.architecture import Architecture
from unskew.models.encoder import Classifier, Encoder

ROW, COLUMN = 3, 12


class OnePixel(nn.Module):
    """Its one feature is the red value of one pixel."""

    seen = 0

    def forward(self, images):
        self.seen += len(images)
        return images[:, :1, ROW, COLUMN]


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
    assert abs(rows - ROW).max() <= 4 and abs(columns - COLUMN).max() <= 4


def test_shifted_tiles_find_a_place_that_is_smaller_than_a_tile():
    for images, tilings in ((dots(20), 1), (dots(1), 4)):
        mean = heatmaps([classifier(0.0, 4.0)], images, tilings=tilings)[0][0].mean(dim=0)
        assert mean[ROW, COLUMN - 5 :].tolist() == pytest.approx([0, 0.75, 1.5, 2.25, 3, 3, 3, 2.25, 1.5], abs=1e-4)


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


def test_log_odds_follow_from_the_probabilities():
    logits = torch.tensor([[0.2, 0.3, 0.5]] * 2).log()
    assert log_odds(logits, torch.tensor([0, 2])).tolist() == pytest.approx([np.log(0.25), 0], abs=1e-6)
