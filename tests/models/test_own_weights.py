import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import unskew
from tests.models.folders import timm_network, transformers_folder, transformers_network
from unskew.models.transformers_backbones import IMAGENET_MEAN, IMAGENET_STD


def as_is(table, tmp_path, state, **options):
    """The run's probabilities of `sick`, and their images."""
    torch.save(state, tmp_path / "mine.pt")
    options = {"model": "test_resnet", "image_size": 8, "precision": "32"} | options
    unskew.train(table, weights=tmp_path / "mine.pt", method="as-is", out=tmp_path / "run", **options)
    rows = pd.read_csv(tmp_path / "run/predictions.csv")
    pixels = np.stack([Image.open(table.parent / path) for path in rows["path"]])
    return rows["probability:sick"].to_numpy(), torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255


def normalised(images, mean, std):
    return (images - torch.tensor(mean).view(3, 1, 1)) / torch.tensor(std).view(3, 1, 1)


@pytest.mark.parametrize(("outputs", "order", "column"), [(2, [], 1), (2, ["sick", "healthy"], 0), (1, [], None)])
def test_as_is_gives_what_the_users_timm_model_does(table, tmp_path, no_network, outputs, order, column):
    network = timm_network(outputs)
    state = {"state_dict": {f"module.{name}": tensor for name, tensor in network.state_dict().items()}}
    probabilities, images = as_is(table, tmp_path, state, weights_classes=order)
    logits = network(normalised(images, network.pretrained_cfg["mean"], network.pretrained_cfg["std"])).detach()
    np.testing.assert_allclose(
        probabilities, logits.softmax(1)[:, column] if outputs > 1 else logits[:, 0].sigmoid(), atol=1e-5
    )


def test_as_is_gives_what_the_users_transformers_model_does(table, tmp_path, no_network):
    network = transformers_network()
    probabilities, images = as_is(table, tmp_path, network.state_dict(), model=transformers_folder(tmp_path / "model"))
    logits = network(normalised(images, IMAGENET_MEAN, IMAGENET_STD)).logits.detach()
    np.testing.assert_allclose(probabilities, logits.softmax(1)[:, 1], atol=1e-5)


def test_compare_shows_it_first_and_starts_the_remedies_from_it(table, tmp_path, no_network):
    torch.save(timm_network().state_dict(), tmp_path / "mine.pt")
    options = {"model": "test_resnet", "image_size": 8, "epochs": 1, "methods": ["upsample", "as-is"]}
    result = unskew.compare(table, weights=tmp_path / "mine.pt", out=tmp_path / "run", **options)
    assert [(name, method.trials) for name, method in result.methods.items()] == [("as-is", 0), ("upsample", 9)]


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (timm_network, "pickled model could run code"),
        (lambda: timm_network(5).state_dict(), "has 2 classes"),
        (lambda: torch.nn.Linear(2, 2).state_dict(), "it lacks"),
    ],
)
def test_weights_that_do_not_fit_are_refused(table, tmp_path, make, said):
    with pytest.raises(unskew.UnskewError, match=said):
        as_is(table, tmp_path, make())
