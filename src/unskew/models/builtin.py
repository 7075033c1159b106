"""The two small encoders that start from random weights."""

from torch import nn


def mlp(image_size: int) -> nn.Module:
    """Two hidden layers of 512 (Nguyen et al., appendix B.1)."""
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * image_size**2, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU())


def small_cnn() -> nn.Module:
    """Three 3×3 convolutions and a global average."""
    layers: list[nn.Module] = []
    for inputs, outputs, stride in ((3, 32, 1), (32, 64, 2), (64, 128, 2)):
        convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
