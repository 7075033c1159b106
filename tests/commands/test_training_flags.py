from pathlib import Path

import pandas as pd
import pytest
import timm
import torch

import unskew
from tests.models import folders
from tests.scenes import QUICK
from unskew.augment.presets import AUGMENTATIONS
from unskew.augment.views import random_views
from unskew.engine.networks import Ensemble, adamw
from unskew.models.blocks import parameters_by_block

ENCODER = str(Path(__file__).parents[1] / "runs/format-1/pretrain")  # a small-cnn, with batch norm
OPTIONS = {"attributes": "hospital", "precision": "32", "epochs": 1, "model": ENCODER}


def changed(run):
    """Return the names of the encoder's weights and statistics that training has changed."""
    before, after = unskew.load(ENCODER).state_dict(), unskew.load(run).encoder.state_dict()
    return {name.removeprefix("backbone.") for name in before if not torch.equal(before[name], after[name])}


@pytest.mark.parametrize(
    ("name", "blocks", "last"),
    [
        ("resnet18", 8, "layer4.1.conv1.weight"),
        ("convnext_atto", 12, "stages.3.blocks.1.gamma"),
        ("vit_tiny_patch16_224", 12, "blocks.11.norm1.weight"),
        ("efficientnet_b0", 16, "blocks.6.0.conv_pw.weight"),
    ],
)
def test_the_blocks_are_the_networks_repeated_units(name, blocks, last):
    network = timm.create_model(name, num_classes=0)
    found = parameters_by_block(network)
    assert len(found) - 1 == blocks and found[-1][0] is network.get_parameter(last)


def test_tune_last_leaves_earlier_blocks_and_their_statistics_alone(table, tmp_path):
    run = unskew.train(table, tune_last=1, initial_head="zero", out=tmp_path / "a", **OPTIONS)
    assert {name.partition(".")[0] for name in changed(run)} == {"6", "7"} and "7.running_mean" in changed(run)
    run = unskew.train(table, tune_last=2, freeze_batch_norm=True, augment="xray", out=tmp_path / "b", **OPTIONS)
    assert changed(run) == {"3.weight", "6.weight"}


def test_fine_tuning_starts_from_the_head_that_the_same_method_gives_when_frozen(table, tmp_path):
    options = OPTIONS | {"method": "group-dro", "adjustment": 2, "validation": "as-given", "select": "worst-group"}
    frozen = unskew.train(table, out=tmp_path / "a", **options | {"epochs": 6, "batch_size": 256})
    still = options | {"fine_tune": True, "freeze_batch_norm": True, "learning_rate": 1e-12, "weight_decay": 0}
    tuned = unskew.train(table, out=tmp_path / "b", **still)
    torch.testing.assert_close(unskew.load(tuned).head.weight, unskew.load(frozen).head.weight, atol=1e-4, rtol=1e-3)
    assert (
        unskew.load(unskew.train(table, initial_head="zero", out=tmp_path / "c", **still)).head.weight.abs().max()
        < 1e-9
    )


def test_adamw_is_the_default_only_at_the_default_rates_and_decays_by_block(table, tmp_path):
    options = OPTIONS | {"model": folders.transformers_folder(tmp_path), "fine_tune": True, "image_size": 16}
    run = unskew.train(table, out=tmp_path / "a", **options)
    assert '"optimizer": "adamw"' in (run.folder / "run.json").read_text(encoding="utf-8")
    assert pd.read_csv(run.folder / "history.csv")["weight_decay"].tolist() == [0.05, 0.05]
    given = unskew.train(table, learning_rate=0.01, out=tmp_path / "b", **options)
    assert '"optimizer": "sgd"' in (given.folder / "run.json").read_text(encoding="utf-8")

    model = unskew.load(run)
    groups = adamw(Ensemble([model]), [(0.1, 0.3)], layer_decay=0.5).param_groups
    settings = {id(weight): (group["lr"], group["weight_decay"]) for group in groups for weight in group["params"]}
    depth = model.encoder.architecture.config["num_hidden_layers"]
    assert (settings[id(model.head.weight)], settings[id(model.head.bias)]) == ((0.1, 0.3), (0.1, 0))
    assert settings[id(model.encoder.backbone.network.embeddings.cls_token)][0] == 0.1 * 0.5**depth


def test_flip_only_mirrors_and_xray_never_does():
    ramp = torch.arange(0, 256, 16, dtype=torch.uint8).expand(64, 3, 16, 16)
    flipped, xray = (
        random_views(ramp, AUGMENTATIONS[n], 16, torch.Generator().manual_seed(0)) for n in ("flip", "xray")
    )
    mirrored = flipped[:, 0, 0, 0] > 0.5
    torch.testing.assert_close(flipped, torch.where(mirrored.view(-1, 1, 1, 1), ramp.flip(-1), ramp) / 255)
    assert 16 < mirrored.sum() < 48 and (xray[:, 0, 8, 12] > xray[:, 0, 8, 3]).all()


def test_augmentation_changes_training_and_follows_the_seed(table, tmp_path):
    def weights(name, augment):
        return unskew.load(
            unskew.train(table, augment=augment, out=tmp_path / name, **QUICK | {"epochs": 1})
        ).head.weight

    first = weights("a", "crop-flip")
    assert torch.equal(first, weights("b", "crop-flip")) and not torch.equal(first, weights("c", "none"))


def test_early_groups_can_guide_fine_tuning(table, tmp_path):
    options = OPTIONS | {"tune_last": 1, "limit": 40, "learning_rate": 0.01, "weight_decay": 0}
    run = unskew.train(table, method="early+downsample", initial_head="zero", out=tmp_path, **options)
    assert run.needs == "none" and "6.weight" in changed(run)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"augment": "flip"}, "--augment is for training a network.*Add --fine-tune"),
        ({"freeze": True, "tune_last": 1}, "--freeze and --tune-last contradict"),
        ({"model": "mlp", "tune_last": 1}, "--tune-last would freeze random weights"),
    ],
)
def test_flags_that_cannot_apply_are_refused(options, message, table, tmp_path):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.train(table, out=tmp_path, **OPTIONS | options)
