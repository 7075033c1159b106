import numpy as np
import pytest
import torch

import unskew
from tests.scenes import scans
from unskew.methods.catalog import logit_adjustment
from unskew.methods.glance import misleads_twins
from unskew.methods.grids import Trial
from unskew.methods.xrm import Missed
from unskew.metrics.groups import INFERRED, Groups


def test_logit_adjustment_on_inferred_groups_is_that_on_the_attribute_behind_them():
    labels, values = (np.repeat(column, [90, 10, 5, 45]) for column in ([0, 0, 1, 1], [0, 1, 0, 1]))
    known = Groups(["a", "b"], [{"site": "x"}, {"site": "y"}], labels, values)
    inferred = Groups(["a", "b"], INFERRED, labels, (labels != values).astype(np.intp))
    logits = torch.randn(1, 150, 2, generator=torch.Generator().manual_seed(0))
    first, second = (
        logit_adjustment(groups, [Trial(tau=1)])(logits, torch.from_numpy(labels), torch.from_numpy(groups.ids))
        for groups in (known, inferred)
    )
    assert float(second) == pytest.approx(float(first))


def test_a_glance_chooses_only_where_its_errors_mislead_the_twins():
    def rows(start, stop):
        return Missed((np.arange(100) >= start) & (np.arange(100) < stop), np.zeros(0, dtype=bool))

    assert misleads_twins(rows(0, 6), twins=rows(3, 13))
    assert not misleads_twins(rows(0, 6), twins=rows(5, 15))
    assert not misleads_twins(rows(0, 0), twins=rows(0, 10))


def test_a_glance_finds_a_tint_behind_a_label_that_only_the_whole_image_shows(tmp_path, monkeypatch):
    """The stripes are a pixel wide, so they blur away, and the glance has only the hospital's tint."""
    monkeypatch.setattr("unskew.study.posing.SMALLEST_GLANCE", 2)
    table = scans(tmp_path, sizes={"train": (300, 20), "validation": (100, 60), "test": (60, 60)})
    options = {"attributes": "hospital", "blind": True, "model": "small-cnn", "freeze": True, "epochs": 4}
    result = unskew.compare(
        table, methods=["erm", "glance+upsample"], weight_decay=0.3, out=tmp_path / "run", **options
    )
    worst = {name: method.test.worst_group_accuracy for name, method in result.methods.items()}
    assert (result.recommended, result.selected_on) == ("glance+upsample", "inferred-groups")
    assert worst["glance+upsample"] > worst["erm"] + 0.2


def test_small_images_allow_no_glance(table, tmp_path):
    with pytest.raises(unskew.UnskewError, match=r"glance\+downsample cannot run: it needs a frozen encoder at 128 px"):
        unskew.train(table, model="mlp", freeze=True, method="glance+downsample", out=tmp_path)
