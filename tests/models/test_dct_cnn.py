import pytest
import torch
from scipy.fft import dctn

from unskew.models.dct_cnn import DctCnn, patch_basis
from unskew.models.early_layers import WithEarlyLayers
from unskew.models.lookup import find_model, untrained_encoder
from unskew.pretraining.muon import Muon, orthogonalised


def test_the_filters_are_the_discrete_cosine_transform():
    patch = torch.rand(3, 4, 4)
    bands = (patch_basis(4) * patch).sum(dim=(3, 4, 5))
    torch.testing.assert_close(bands, torch.from_numpy(dctn(patch.numpy(), norm="ortho")))


@pytest.mark.parametrize("size", [8, 16, 28, 32, 45, 96])
def test_every_size_gives_as_many_features(size):
    assert DctCnn().eval()(torch.rand(2, 3, size, size)).shape == (2, 192 * 9)


def test_the_features_say_where_something_is():
    images = torch.zeros(2, 3, 48, 48)
    images[0, :, 2:6, 2:6] = images[1, :, -6:-2, -6:-2] = 1
    strength = DctCnn().eval()(images).unflatten(1, (-1, 9)).sum(dim=1)
    assert strength.argmax(dim=1).tolist() == [0, 8]


def test_the_early_statistics_show_fine_noise_that_the_features_drop():
    encoder = untrained_encoder(find_model("dct-cnn", lambda *_: 32)[0]).eval()
    images = torch.rand(1, 3, 4, 4).repeat_interleave(8, dim=2).repeat_interleave(8, dim=3).repeat(2, 1, 1, 1)
    images[1] += 0.05 * (-1) ** (torch.arange(32)[:, None] + torch.arange(32))
    outputs = WithEarlyLayers(encoder, images[:1])(images)
    features, statistics = (outputs[1] - outputs[0]).abs().tensor_split([encoder.width], dim=0)
    assert features.max() < 0.05 and statistics.max() > 1


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (32, 8)])
def test_a_step_is_about_as_long_in_every_direction(shape):
    weights = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    weights[0] *= 10
    before, after = (torch.linalg.svdvals(one.flatten(1)) for one in (weights, orthogonalised(weights)))
    assert before[0] / before[-1] > 5 and after[0] / after[-1] < 2


def test_muon_fits_a_linear_map():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(6, 3), torch.randn(64, 6)
    targets, optimizer = inputs[:, :3] + 1, Muon(layer.parameters(), 0.1, 0)
    for _ in range(300):
        optimizer.zero_grad()
        (loss := (layer(inputs) - targets).square().mean()).backward()
        optimizer.step()
    assert loss < 0.01
