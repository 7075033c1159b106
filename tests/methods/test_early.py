"""Without attributes, a weak model on an encoder's early layers stands for the shortcut."""

import pytest
import timm
import torch
from torch import nn

import unskew
from tests.models.folders import timm_network
from tests.scenes import vectors
from unskew.models.early_layers import WithEarlyLayers


def tinted(rows, agreement, seed):
    """Return images whose label is the brighter half, left or right, and whose site makes them red or blue."""
    table, _ = vectors(rows, agreement=agreement, seed=seed)
    images = 0.1 * torch.randn(rows, 3, 8, 8, generator=torch.Generator().manual_seed(seed))
    side, tint = (
        torch.from_numpy(2 * values.to_numpy() - 1) for values in (table["label"] == "sick", table["site"] == "South")
    )
    images += 0.01 * side.view(-1, 1, 1, 1) * torch.tensor([-1, 1]).repeat_interleave(4)
    images += 0.1 * tint.view(-1, 1, 1, 1) * torch.tensor([1, 0, -1]).view(3, 1, 1)
    return images, table["label"], table["site"]


class Patches(nn.Module):
    """A ViT whose features are all of its tokens."""

    def __init__(self):
        super().__init__()
        sizes = {"img_size": 8, "patch_size": 4, "embed_dim": 24, "depth": 4, "num_heads": 2, "mlp_ratio": 1}
        self.network = timm.models.VisionTransformer(num_classes=0, pos_embed="none", **sizes)

    def forward(self, images):
        return self.network.forward_features(images).flatten(1)


def convolutions():
    layers = [nn.Conv2d(3, 8, 1), nn.Conv2d(8, 8, 1), nn.Conv2d(8, 8, 1)]
    return nn.Sequential(*layers, nn.AvgPool2d(4), nn.Flatten())


@pytest.mark.parametrize("build", [Patches, convolutions])
def test_a_tint_is_found_and_corrected_without_attributes(build):
    torch.manual_seed(0)
    module, (images, labels, _), (new_images, new_labels, sites) = build(), tinted(1000, 0.92, 0), tinted(2000, 0.5, 1)
    blind, erm = (unskew.RobustClassifier(method, model=module).fit(images, labels) for method in ("auto", "erm"))
    results = blind.results_
    assert (results.recommended, results.basis, results.selected_on) == (
        "early+balanced-adjustment",
        "bet",
        "inferred-groups",
    )
    worst = [
        unskew.worst_group_accuracy(new_labels, model.predict(new_images), attributes=sites) for model in (blind, erm)
    ]
    assert worst[0] > worst[1] + 0.2


def test_without_a_tint_that_follows_the_label_nothing_is_corrected():
    torch.manual_seed(0)
    results = unskew.RobustClassifier(model=convolutions()).fit(*tinted(600, 0.5, 0)[:2]).results_
    assert (results.recommended, results.selected_on) == ("balanced-adjustment", "classes")


def test_plain_vectors_fall_back_on_their_main_directions():
    (table, features), (new, new_features) = (
        vectors(2000, agreement=share, shortcut=4, seed=seed) for seed, share in enumerate((0.93, 0.5))
    )
    blind, erm = (unskew.RobustClassifier(method).fit(features, table["label"]) for method in ("auto", "erm"))
    worst = [
        unskew.worst_group_accuracy(new["label"], model.predict(new_features), attributes=new["site"])
        for model in (blind, erm)
    ]
    assert blind.results_.recommended == "early+balanced-adjustment"
    assert worst[0] > 0.7 > 0.5 > worst[1]


class Wrapped(nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone = backbone

    def forward(self, images):
        return self.backbone(images)


def test_the_statistics_of_a_vit_are_over_the_tokens_after_its_first_two_blocks():
    encoder, images = Wrapped(Patches()).eval(), torch.rand(3, 3, 8, 8)
    network = encoder.backbone.network
    first = network.blocks[0](network._pos_embed(network.patch_embed(images)))
    second = network.blocks[1](first)
    statistics = [values for tokens in (first, second) for values in torch.std_mean(tokens, dim=1, correction=0)[::-1]]
    torch.testing.assert_close(
        WithEarlyLayers(encoder, images[:1])(images), torch.cat([encoder(images), *statistics], dim=1)
    )


def test_the_statistics_of_a_cnn_are_over_the_positions_after_its_first_two_blocks():
    encoder, images = Wrapped(timm_network(classes=0)), torch.rand(3, 3, 32, 32)
    stages = encoder.backbone.forward_intermediates(images, indices=[1, 2], intermediates_only=True)
    statistics = [values for maps in stages for values in torch.std_mean(maps, dim=(2, 3), correction=0)[::-1]]
    torch.testing.assert_close(
        WithEarlyLayers(encoder, images[:1])(images), torch.cat([encoder(images), *statistics], dim=1)
    )
