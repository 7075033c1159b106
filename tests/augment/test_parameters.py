import pytest
import torch
from torchvision.transforms import RandomResizedCrop

from unskew.augment.parameters import draw_parameters
from unskew.augment.presets import VIEW_PRESETS, ViewRecipe


def drawn(recipe, height=32, width=32):
    return draw_parameters(recipe, 10_000, height, width, torch.Generator().manual_seed(0))


def share(chosen):
    return pytest.approx(chosen.float().mean().item(), abs=0.015)


def span(values):
    return pytest.approx((values.min().item(), values.max().item()), abs=0.01)


@pytest.mark.parametrize(
    ("name", "degrees", "least_area", "vertical", "factors", "blur"),
    [
        ("cifar10", 0, 0.2, 0.5, (0.8, 1.2), 0),
        ("celeba", 0, 0.2, 0, (0.6, 1.4), 0.5),
        ("mimic-cxr", 30, 0.7, 0, (0.6, 1.4), 0.5),
    ],
)
def test_presets_draw_what_the_paper_lists(name, degrees, least_area, vertical, factors, blur):
    views = drawn(VIEW_PRESETS[name], 500, 500)
    assert span(views.angle) == (0, degrees)
    assert span(views.box[:, 2:].prod(dim=1) / 500**2) == (least_area, 1)
    assert (share(views.horizontal_flip), share(views.vertical_flip)) == (0.5, vertical)
    for factor in (views.brightness, views.contrast, views.saturation):
        assert span(factor) == factors
        assert torch.equal(factor == 1, views.hue == 0)
    assert (share(views.hue != 0), span(views.hue)) == (0.8, (-0.1, 0.1))
    assert (share(views.blur_sigma > 0), share(views.grayscale), share(views.solarize)) == (blur, 0.2, 0.2)
    assert share(views.grayscale & views.solarize) == 0.04


def test_digits_are_never_flipped():
    views = drawn(VIEW_PRESETS["digits"])
    assert not (views.horizontal_flip | views.vertical_flip).any()


@pytest.mark.parametrize(("height", "width"), [(16, 16), (12, 30)])
def test_boxes_are_distributed_like_torchvisions(height, width):
    torch.manual_seed(0)
    image = torch.empty(3, height, width)
    expected = torch.tensor([RandomResizedCrop.get_params(image, [0.2, 1], [3 / 4, 4 / 3]) for _ in range(2000)])
    boxes = drawn(ViewRecipe(crop_scale=(0.2, 1)), height, width).box
    torch.testing.assert_close(torch.std_mean(boxes, dim=0), torch.std_mean(expected.float(), dim=0), atol=0.3, rtol=0)
    assert (boxes >= 0).all()
    assert (boxes[:, :2] + boxes[:, 2:] <= torch.tensor([height, width])).all()


def test_when_no_box_fits_the_centre_is_taken():
    assert drawn(ViewRecipe(), 9, 100).box.unique(dim=0).tolist() == [[0, 44, 9, 12]]
