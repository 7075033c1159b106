import pytest
import torch

import unskew
from tests.models.folders import transformers_folder
from tests.scenes import scans
from unskew.comparison import frozen_heads, selecting


def timm_transformer(folder):
    import timm

    timm.models.save_for_hf(timm.create_model("test_vit", num_classes=2), folder, safe_serialization=True)
    return folder


@pytest.mark.parametrize("make_model", [transformers_folder, timm_transformer])
def test_a_transformer_is_fine_tuned_gently_and_keeps_its_embedding(make_model, tmp_path):
    table = scans(tmp_path, sizes={"train": (12, 4), "validation": (4, 4), "test": (4, 4)}, size=16)
    options = {"model": str(make_model(tmp_path / "model")), "image_size": 16, "epochs": 1}
    frozen = unskew.train(table, out=tmp_path / "frozen", weight_decay=1, **options)
    tuned = unskew.train(table, out=tmp_path / "tuned", fine_tune=True, learning_rate=0.1, **options)
    before, after = (dict(unskew.load(run).encoder.named_parameters()) for run in (frozen, tuned))
    kept = {name for name in before if torch.equal(before[name], after[name])}
    assert {name for name in before if "embed" in name or "cls_token" in name} <= kept
    assert not any("mlp" in name for name in kept)

    trials = unskew.train(table, fine_tune=True, dry_run=True, **options).trials
    assert [trial.settings.learning_rate for trial in trials] == [1e-4, 2e-5]


@pytest.mark.parametrize(
    ("epochs", "lead", "spares_worst_group", "is_tuned"),
    [(1, 1.5, True, False), (1, 2, True, True), (4, 2, True, False), (4, 2.5, True, True), (1, 9, False, False)],
)
def test_the_more_epochs_were_tried_the_clearer_their_lead_over_the_frozen_head_must_be(
    epochs, lead, spares_worst_group, is_tuned, tmp_path, monkeypatch
):
    monkeypatch.setattr(frozen_heads, "_standardised_lead", lambda *_: lead)
    monkeypatch.setattr(frozen_heads, "may_replace", lambda *_: spares_worst_group)
    table = scans(tmp_path, sizes={"train": (12, 4), "validation": (4, 4), "test": (4, 4)}, size=16)
    options = {"model": transformers_folder(tmp_path / "model"), "image_size": 16, "attributes": "hospital"}
    options |= {"method": "balanced-adjustment", "fine_tune": True, "pair": "0.01,0.001", "epochs": epochs}
    kept, keep_unless_beaten = [], frozen_heads.keep_unless_beaten

    def record(head, fitted, data):
        chosen = keep_unless_beaten(head, fitted, data)
        kept.append(chosen.best[data.criterion] is not head)
        return chosen

    monkeypatch.setattr(selecting, "keep_unless_beaten", record)
    unskew.train(table, out=tmp_path / "run", **options)
    assert kept == [is_tuned]
