"""Modules and data sets as people write them."""

import pickle
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

from unskew import RobustClassifier, UnskewError

Y = torch.arange(120) % 2
X = torch.randn(120, 4, generator=torch.Generator().manual_seed(0)) + (2 * Y[:, None] - 1)
LOGIT = X.sum(dim=1) / 2  # of class 1, in every module below
IMAGES = torch.rand(120, 3, 6, 6, generator=torch.Generator().manual_seed(0)) / 2 + 0.4 * Y[:, None, None, None]


class Net(nn.Module):
    """Its logits are LOGIT, or -LOGIT / 2 and LOGIT / 2. `finish` turns them and the features into its output."""

    def __init__(self, outputs, finish):
        super().__init__()
        self.body, self.last, self.finish = nn.Linear(4, 4, bias=False), nn.Linear(4, outputs, bias=False), finish
        self.body.weight.data = torch.eye(4)
        self.last.weight.data = torch.tensor([[0.5]] if outputs == 1 else [[-0.25], [0.25]]).repeat(1, 4)

    def forward(self, inputs):
        features = self.body(inputs)
        return self.finish(self.last(features), features)


def ending_in(outputs, *layers):
    net = Net(outputs, None)
    return nn.Sequential(net.body, net.last, *layers)


SPLIT = {
    "Sigmoid": ending_in(1, nn.Sigmoid()),
    "Softmax": ending_in(2, nn.Softmax(dim=1)),
    "LogSoftmax": ending_in(2, nn.LogSoftmax(dim=1)),
    "LogSigmoid": ending_in(1, nn.LogSigmoid()),
    "flat logit": ending_in(1, nn.Flatten(0)),
    "squeezed sigmoid": Net(1, lambda z, _: torch.sigmoid(z).squeeze()),
    "sigmoid by hand": Net(1, lambda z, _: 1 / (1 + (-z).exp())),
    "both sides of a sigmoid": Net(1, lambda z, _: torch.cat([1 - z.sigmoid(), z.sigmoid()], dim=1)),
    "functional softmax": Net(2, lambda z, _: functional.softmax(z, dim=1)),
    "1×1 maps": Net(2, lambda z, _: z[:, :, None, None]),
    "features first": Net(2, lambda z, features: (features, z)),
    "logits and probabilities": Net(2, lambda z, _: [z.softmax(dim=1), z, z.argmax(dim=1)]),
    "dict": Net(1, lambda z, features: {"embedding": features, "out": z.sigmoid(), "loss": None}),
    "object": Net(2, lambda z, features: SimpleNamespace(hidden=features[:, :2], logits=z)),
}
WHOLE = {
    "tempered sigmoid": Net(1, lambda z, _: (z / 2).sigmoid()),
    "tempered softmax": Net(2, lambda z, _: (z / 2).softmax(dim=1)),
    "tempered logit": Net(1, lambda z, _: z / 2),
    "a sigmoid per class": ending_in(2, nn.Sigmoid()),
}


@pytest.mark.parametrize("name", [*SPLIT, *WHOLE])
def test_as_is_gives_the_modules_own_probabilities(name):
    fitted = RobustClassifier("as-is", model=(SPLIT | WHOLE)[name]).fit(X, Y)
    expected = (LOGIT if name in SPLIT else LOGIT / 2).sigmoid()
    np.testing.assert_allclose(fitted.predict_proba(X)[:, 1], expected, atol=1e-5)
    np.testing.assert_allclose(fitted.predict_proba(X[:1])[:, 1], expected[:1], atol=1e-5)
    assert name in WHOLE or fitted.module_.head.in_features == 4


@pytest.mark.parametrize("finish", [lambda z, _: z, lambda z, _: z / 2])
def test_logits_that_lie_between_0_and_1_are_still_logits(finish):
    small, net = X.abs() / 20, Net(1, finish)
    probabilities = RobustClassifier("as-is", model=net).fit(small, Y).predict_proba(small)
    np.testing.assert_allclose(probabilities[:, 1], net(small).sigmoid()[:, 0].detach(), atol=1e-5)


@pytest.mark.parametrize("fine_tune", [False, True])
@pytest.mark.parametrize(("outputs", "last"), [(1, nn.Sigmoid()), (2, nn.Softmax(dim=1)), (2, nn.Sigmoid())])
def test_a_final_activation_changes_nothing_in_training(outputs, last, fine_tune):
    options = {"fine_tune": fine_tune, "epochs": 1, "learning_rate": 0.01, "weight_decay": 0.01}
    plain = RobustClassifier("erm", model=ending_in(outputs), **options).fit(X, Y)
    activated = RobustClassifier("erm", model=ending_in(outputs, last), **options).fit(X, Y)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(activated)).predict_proba(X), plain.predict_proba(X))
    assert activated.score(X, Y) > 0.9


def test_a_transformers_backbone_gives_its_pooled_output():
    from transformers.modeling_outputs import BaseModelOutputWithPooling

    net = Net(2, lambda _, h: BaseModelOutputWithPooling(h[:, None].repeat(1, 5, 1), pooler_output=h[:, :3]))
    assert RobustClassifier("erm", model=net, epochs=1).fit(X, Y).module_.head.in_features == 3


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Net(2, lambda z, h: (z, h[:, :2])), r"0: shape \(8, 2\).* 1: shape \(8, 2\).* only the one to use"),
        (Net(2, lambda z, _: z.argmax(dim=1)), "torch.int64"),
        (Net(2, lambda z, _: z.mean()), r"returned shape \(\)"),
        (nn.Bilinear(4, 4, 2), "cannot take X.* missing 1 required"),
        (Net, "an instance of nn.Module"),
    ],
)
def test_a_module_that_cannot_be_used_gets_one_clear_error(model, message):
    with pytest.raises(UnskewError, match=message):
        RobustClassifier(model=model).fit(X, Y)


class Items(torch.utils.data.Dataset):
    def __init__(self, inputs, pack):
        self.inputs, self.pack = inputs, pack

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, row):
        return self.pack(self.inputs[row], int(Y[row]))


@pytest.fixture(scope="module")
def on_images():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1))
    items = Items(IMAGES, lambda x, y: {"image": x, "label": y})
    return RobustClassifier("erm", model=module, epochs=1).fit(items, Y)


@pytest.fixture(scope="module")
def on_vectors():
    return RobustClassifier("erm", epochs=1).fit(Items(X, lambda x, y: [x, y]), Y)


@pytest.mark.parametrize(
    "pack",
    [
        lambda x, y: {"label": y, "mask": x * 0, "Image": x},
        lambda x, y: {"id": "a", "scan": x.numpy(), "target": torch.eye(2)[y]},
        lambda x, y: ({"pixel_values": x}, y),
        lambda x, y: [x, torch.tensor(y)],
        lambda x, y: (7, x, y),
        lambda x, y: namedtuple("Item", "x y")(x.clone().requires_grad_(), y),
        lambda x, _: x.tolist(),
    ],
)
def test_the_input_is_found_in_any_kind_of_item(on_images, on_vectors, pack):
    for fitted, inputs in ((on_images, IMAGES[:9]), (on_vectors, X[:9])):
        np.testing.assert_array_equal(fitted.predict_proba(Items(inputs, pack)), fitted.predict_proba(inputs))


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (np.zeros((6, 6, 3), dtype=np.uint8), r"Put it in a list: \[image\]"),
        (IMAGES[0], r"Put it in a list: \[image\]"),
        (Image.new("RGB", (6, 6)), r"Put it in a list: \[image\]"),
        ("scan.png", r"Put it in a list: \[image\]"),
        (IMAGES.permute(0, 2, 3, 1), r"cannot take X: on a batch of shape \(1, 6, 6, 3\)"),
        (Items(IMAGES, lambda x, _: {"left": x, "right": x}), 'dicts with the keys "left", "right"'),
        ([IMAGES[0], None], "Row 1 of X is a NoneType"),
        (iter(IMAGES), "map-style Dataset"),
    ],
)
def test_inputs_that_are_no_batch_of_images_get_one_clear_error(on_images, inputs, message):
    with pytest.raises(UnskewError, match=message):
        on_images.predict(inputs)
