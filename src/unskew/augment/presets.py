"""Named augmentation settings. This module imports no torch, so that `--help` can list them."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ViewRecipe:
    """The augmentations that make a view, applied in this order. The defaults leave a square image unchanged."""

    rotation: tuple[float, float] = (0.0, 0.0)  # degrees, anticlockwise
    crop_scale: tuple[float, float] = (1.0, 1.0)  # the crop's fraction of the image's area
    crop_ratio: tuple[float, float] = (3 / 4, 4 / 3)  # its width over its height
    horizontal_flip_probability: float = 0.0
    vertical_flip_probability: float = 0.0
    jitter_probability: float = 0.0
    jitter: float = 0.0  # brightness, contrast and saturation each get a factor in 1 ± jitter
    hue: float = 0.0  # the largest shift, as a fraction of the colour wheel
    blur_probability: float = 0.0
    blur_sigma: tuple[float, float] = (0.1, 2.0)  # pixels of the view
    grayscale_probability: float = 0.0
    solarize_probability: float = 0.0


# The first three follow appendix B.2 of Zhu et al. It gives no crop ratio or blur sigma, so those follow SimCLR.
VIEW_PRESETS = {
    "cifar10": ViewRecipe(
        crop_scale=(0.2, 1.0),
        horizontal_flip_probability=0.5,
        vertical_flip_probability=0.5,
        jitter_probability=0.8,
        jitter=0.2,
        hue=0.1,
        grayscale_probability=0.2,
        solarize_probability=0.2,
    ),
    "celeba": ViewRecipe(
        crop_scale=(0.2, 1.0),
        horizontal_flip_probability=0.5,
        jitter_probability=0.8,
        jitter=0.4,
        hue=0.1,
        blur_probability=0.5,
        grayscale_probability=0.2,
        solarize_probability=0.2,
    ),
    "mimic-cxr": ViewRecipe(
        rotation=(0.0, 30.0),
        crop_scale=(0.7, 1.0),
        horizontal_flip_probability=0.5,
        jitter_probability=0.8,
        jitter=0.4,
        hue=0.1,
        blur_probability=0.5,
        grayscale_probability=0.2,
        solarize_probability=0.2,
    ),
    # No flips, because they would change what a digit means.
    "digits": ViewRecipe(
        crop_scale=(0.5, 1.0),
        jitter_probability=0.8,
        jitter=0.4,
        hue=0.02,
        grayscale_probability=0.2,
        solarize_probability=0.2,
    ),
}

# The augmentations of supervised training. They are mild, because a crop or a flip must not change the label.
AUGMENTATIONS = {
    "flip": ViewRecipe(crop_ratio=(1.0, 1.0), horizontal_flip_probability=0.5),
    "crop-flip": ViewRecipe(crop_scale=(0.7, 1.0), horizontal_flip_probability=0.5),
    # No flips, because the side of a finding and of the heart matters.
    "xray": ViewRecipe(rotation=(-10.0, 10.0), crop_scale=(0.8, 1.0), jitter_probability=0.8, jitter=0.2),
}
