from dataclasses import replace

import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as reference

from unskew.augment import views as views_module
from unskew.augment.parameters import draw_parameters
from unskew.augment.presets import VIEW_PRESETS, ViewRecipe
from unskew.augment.views import apply_parameters, random_views


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(count, height, width):
    return torch.randint(256, (count, height, width, 3), dtype=torch.uint8, generator=seeded()).permute(0, 3, 1, 2)


def torchvision_view(image, drawn, size, kernel=3):
    view = image / 255
    if drawn.angle:
        view = reference.rotate(view, drawn.angle.item(), InterpolationMode.BILINEAR)
    view = reference.resized_crop(view, *drawn.box[0].long().tolist(), [size, size], antialias=False)
    view = reference.horizontal_flip(view) if drawn.horizontal_flip else view
    view = reference.vertical_flip(view) if drawn.vertical_flip else view
    view = reference.adjust_brightness(view, drawn.brightness.item())
    view = reference.adjust_contrast(view, drawn.contrast.item())
    view = reference.adjust_saturation(view, drawn.saturation.item())
    view = reference.adjust_hue(view, drawn.hue.item())
    view = reference.gaussian_blur(view, kernel, drawn.blur_sigma.item()) if drawn.blur_sigma else view
    view = reference.rgb_to_grayscale(view, 3) if drawn.grayscale else view
    return reference.solarize(view, 0.5) if drawn.solarize else view


def assert_matches_torchvision(images, parameters, size, kernel=3):
    expected = [torchvision_view(image, parameters[i : i + 1], size, kernel) for i, image in enumerate(images)]
    torch.testing.assert_close(apply_parameters(images, parameters, size), torch.stack(expected), atol=5e-5, rtol=0)


@pytest.mark.parametrize(
    "recipe",
    [
        pytest.param(ViewRecipe(crop_scale=(0.05, 1)), id="crop"),
        pytest.param(ViewRecipe(horizontal_flip_probability=0.5, vertical_flip_probability=0.5), id="flips"),
        pytest.param(ViewRecipe(jitter_probability=1, jitter=0.9), id="brightness-contrast-saturation"),
        pytest.param(ViewRecipe(jitter_probability=1, hue=0.5), id="hue"),
        pytest.param(ViewRecipe(blur_probability=0.5), id="blur"),
        pytest.param(ViewRecipe(grayscale_probability=0.5), id="grayscale"),
        pytest.param(ViewRecipe(solarize_probability=0.5), id="solarize"),
        *(pytest.param(replace(recipe, rotation=(0, 0)), id=name) for name, recipe in VIEW_PRESETS.items()),
    ],
)
@pytest.mark.parametrize(("height", "width"), [(16, 16), (13, 22)])
def test_operations_are_torchvisions(recipe, height, width):
    assert_matches_torchvision(noise(24, height, width), draw_parameters(recipe, 24, height, width, seeded()), 16)


def test_rotation_comes_before_the_crop_and_the_flips():
    recipe = ViewRecipe(rotation=(-180, 180), horizontal_flip_probability=0.5, vertical_flip_probability=0.5)
    # A crop at the view's own size, where torchvision too interpolates only once.
    box = torch.tensor([1.0, 7, 12, 12]).expand(24, 4)
    assert_matches_torchvision(noise(24, 15, 20), replace(draw_parameters(recipe, 24, 15, 20, seeded()), box=box), 12)


@pytest.mark.parametrize(("size", "kernel"), [(96, 9), (224, 23)])
def test_the_blur_kernel_spans_a_tenth_of_the_side(size, kernel):
    parameters = draw_parameters(ViewRecipe(blur_probability=1), 2, 32, 32, seeded())
    assert_matches_torchvision(noise(2, 32, 32), replace(parameters, blur_sigma=torch.tensor([0.1, 9])), size, kernel)


def test_hue_is_exact_where_channels_tie():
    levels = torch.tensor([0, 1, 128, 255], dtype=torch.uint8)
    images = torch.cartesian_prod(levels, levels, levels).T.reshape(1, 3, 8, 8).expand(13, -1, -1, -1)
    parameters = draw_parameters(ViewRecipe(crop_ratio=(1, 1)), 13, 8, 8, seeded())
    assert_matches_torchvision(images, replace(parameters, hue=torch.linspace(-0.5, 0.5, 13)), 8)


def test_the_empty_recipe_changes_nothing():
    images = noise(50, 12, 12)
    torch.testing.assert_close(random_views(images, ViewRecipe(), 12, seeded()), images / 255)


@pytest.mark.parametrize("name", VIEW_PRESETS)
def test_every_image_gets_its_own_view(name):
    images = noise(1, 32, 32).repeat(32, 1, 1, 1)
    views = random_views(images, VIEW_PRESETS[name], 20, seeded())
    assert len(views.unique(dim=0)) == 32
    assert (views.shape, views.dtype) == ((32, 3, 20, 20), torch.float32)
    assert views.is_contiguous(memory_format=torch.channels_last)
    assert 0 <= views.min() <= views.max() <= 1
    assert torch.equal(images, noise(1, 32, 32).expand_as(images))


def test_the_generator_alone_decides(monkeypatch):
    images, recipe = noise(9, 16, 16), VIEW_PRESETS["mimic-cxr"]
    views = random_views(images, recipe, 16, seeded(1))
    assert not torch.allclose(views, random_views(images, recipe, 16, seeded(2)))
    monkeypatch.setattr(views_module, "CPU_CHUNK_PIXELS", 1)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        torch.testing.assert_close(random_views(images.contiguous(), recipe, 16, seeded(1)), views)


def test_no_value_is_read_back_from_the_device():
    # A tensor on the meta device has no values, so whatever would wait for an accelerator fails.
    views = random_views(noise(32, 16, 16).to("meta"), VIEW_PRESETS["mimic-cxr"], 8, seeded())
    assert (views.device.type, views.shape) == ("meta", (32, 3, 8, 8))


@pytest.mark.parametrize(("count", "size"), [(0, 8), (4, 1)])
def test_the_smallest_batches_and_views(count, size):
    assert random_views(noise(count, 1, 1), VIEW_PRESETS["celeba"], size, seeded()).shape == (count, 3, size, size)


def test_float_images_are_refused():
    with pytest.raises(ValueError, match="uint8"):
        random_views(torch.rand(2, 3, 8, 8), ViewRecipe(), 8, seeded())
