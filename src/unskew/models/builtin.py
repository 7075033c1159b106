"""The two plainest encoders, which start from random weights."""

from torch import nn

from unskew.errors import UnskewError

LARGEST_MLP_SIZE = 1024  # the first layer has 6 GB of weights at this size, and training keeps several copies


def mlp(image_size: int) -> nn.Module:
    """Return a perceptron with two hidden layers of 512 units (Nguyen et al., appendix B.1)."""
    if image_size > LARGEST_MLP_SIZE:
        raise UnskewError(
            f"--model mlp at {image_size} px would need {3 * image_size**2 * 512 * 4 / 1e9:,.0f} GB of memory for its "
            "weights alone. Give a smaller --image-size, such as 32, or use --model small-cnn."
        )
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * image_size**2, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU())


def small_cnn() -> nn.Module:
    """Return three 3×3 convolutions followed by global average pooling."""
    layers: list[nn.Module] = []
    for inputs, outputs, stride in ((3, 32, 1), (32, 64, 2), (64, 128, 2)):
        convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
