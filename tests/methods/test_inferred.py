from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from unskew.methods.glance import affects_full_model

import unskew
from tests.scenes import scans
from unskew.methods.logit_adjustment import LogitAdjustmentMethod
from unskew.metrics.groups import INFERRED, Groups
from unskew.selection.grids import Trial
from unskew.selection.inferred import InferredGroups
from unskew.selection.validation import ValidationSet


def test_logit_adjustment_on_inferred_groups_is_that_on_the_attribute_behind_them():
    labels, values = (np.repeat(column, [90, 10, 5, 45]) for column in ([0, 0, 1, 1], [0, 1, 0, 1]))
    known = Groups(["a", "b"], [{"site": "x"}, {"site": "y"}], labels, values)
    inferred = Groups(["a", "b"], INFERRED, labels, (labels != values).astype(np.intp))
    logits = torch.randn(1, 150, 2, generator=torch.Generator().manual_seed(0))

    def objective(groups):
        data = SimpleNamespace(train=groups, group_sizes=torch.from_numpy(groups.sizes))
        return LogitAdjustmentMethod().objective(data, [Trial(values={"tau": 1})])

    first, second = (
        objective(groups)(logits, torch.from_numpy(labels), torch.from_numpy(groups.ids))
        for groups in (known, inferred)
    )
    assert float(second) == pytest.approx(float(first))


def test_a_glance_chooses_only_where_its_rows_mislead_a_model_that_sees_the_images_whole():
    labels, conflicting = np.arange(400) % 2, np.arange(400) < 40
    shortcut = torch.from_numpy(np.where(conflicting, 1 - labels, labels) * 2.0 - 1).float()
    features = torch.stack([shortcut, torch.ones(400)], dim=1)
    problem = SimpleNamespace(
        learner=SimpleNamespace(source=features),
        probe=None,
        rows=torch.arange(400),
        targets=torch.from_numpy(labels),
        train=Groups(["a", "b"], [{}], labels, np.zeros(400, dtype=np.intp)),
        units=None,
        config=SimpleNamespace(seed=0),
    )

    def rows(start, stop):
        return InferredGroups((np.arange(400) >= start) & (np.arange(400) < stop), np.zeros(0, dtype=bool))

    assert affects_full_model(rows(20, 60), problem)
    assert not affects_full_model(rows(30, 70), problem)
    assert not affects_full_model(rows(0, 0), problem)


def test_a_small_inferred_minority_is_filled_up_with_the_nearest_misses_among_the_validation_rows():
    labels = np.repeat([0, 1, 2], [200, 200, 40])
    margins = np.concatenate([np.arange(200) - 60.0, np.arange(200) - 4.0, np.arange(40) - 0.0])
    rows = np.arange(0, 440, 2)
    validation = ValidationSet(
        rows, Groups(["a", "b", "c"], [{}], labels[rows], np.zeros(220, dtype=np.intp)), min_group=1
    )
    plain = InferredGroups(np.zeros(0, dtype=bool), margins < 0)
    filled = replace(plain, margins=margins).minority_of(validation)
    assert rows[filled].tolist() == [*range(0, 60, 2), *range(200, 240, 2), *range(400, 410, 2)]
    assert np.bincount(labels[rows], plain.minority_of(validation)).tolist() == [30, 2, 0]


def test_a_glance_finds_a_tint_behind_a_label_that_only_the_whole_image_shows(tmp_path, monkeypatch):
    """The stripes are a pixel wide, so they blur away, and the glance has only the hospital's tint."""
    monkeypatch.setattr("unskew.comparison.setup.MIN_THUMBNAIL_SIZE", 2)
    table = scans(tmp_path, sizes={"train": (300, 20), "validation": (100, 60), "test": (60, 60)})
    options = {"attributes": "hospital", "blind": True, "model": "small-cnn", "freeze": True, "epochs": 4}
    result = unskew.compare(
        table, methods=["erm", "glance+upsample"], weight_decay=0.3, out=tmp_path / "run", **options
    )
    worst = {name: method.test.worst_group_accuracy for name, method in result.methods.items()}
    assert (result.recommended, result.selected_on) == ("glance+upsample", "inferred-groups")
    assert worst["glance+upsample"] > worst["erm"] + 0.2


def test_small_images_allow_no_glance(table, tmp_path):
    with pytest.raises(
        unskew.UnskewError, match=r"glance\+downsample cannot run: it needs a frozen or pretrained encoder at 128 px"
    ):
        unskew.train(table, model="mlp", freeze=True, method="glance+downsample", out=tmp_path)
