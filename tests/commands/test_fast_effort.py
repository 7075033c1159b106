import numpy as np
import pandas as pd
import pytest

import unskew
from unskew.comparison import fast
from unskew.metrics.groups import Groups
from unskew.models.architecture import Architecture
from unskew.models.encoder import Encoder
from unskew.models.lookup import find_model, untrained_encoder

OPTIONS = {"attributes": "hospital", "model": "small-cnn", "freeze": True, "effort": "fast", "weight_decay": 0.1}
OPTIONS |= {"precision": "32"}  # as in `predict`; a run's default depends on the processor


def encoded(cache):
    return sum(len(np.load(shard)["digests"]) for shard in cache.glob("features/*/*.npz"))


def test_a_large_group_repeats_a_sample_of_its_own_rows_and_a_small_one_keeps_them_all():
    labels = np.repeat([0, 1, 2], [50, 1000, 9000])
    rows = fast.substitute_rows(Groups(["a", "b", "c"], [{}], labels, np.zeros_like(labels)))
    assert (labels[rows] == labels).all() and (rows[:50] == np.arange(50)).all()
    assert np.bincount(labels[np.unique(rows)]).tolist() == [50, 400, 900]


def test_images_get_smaller_only_if_they_are_large_and_the_network_takes_it():
    def size(kind, full, **config):
        return fast.at_fast_size(Encoder(Architecture(kind=kind, name=kind, image_size=full, config=config))).image_size

    assert [size("small-cnn", 224), size("small-cnn", 224, patch_size=14), size("small-cnn", 64)] == [160, 154, 64]
    # Its position embeddings fix its size.
    vit = untrained_encoder(find_model("vit_tiny_patch16_224", lambda *_: 224).architecture)
    assert fast.at_fast_size(vit) is vit


def test_it_encodes_fewer_rows_and_says_what_it_used(table, tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr(fast, "KEPT_ROWS", 30)
    estimate = unskew.compare(table, dry_run=True, **OPTIONS)
    run = unskew.compare(table, out=tmp_path / "run", **OPTIONS)
    assert encoded(empty_cache) == 396 - 2 * 60 == (estimate.cache_bytes - 396 * 3 * 8 * 8) // ((128 + 2 * 96) * 4)
    assert any("8 px images and 84 of the 204 training rows" in text for text in run.warnings)
    assert "group-dro" in run.methods
    rows = pd.read_csv(run.folder / "predictions.csv", index_col="path")
    recorded = rows.query("split == 'test'")["probability:sick"]
    again = pd.read_csv(unskew.predict(run, table, out=tmp_path / "all.csv").file).set_index("path")
    np.testing.assert_allclose(again["probability:sick"][recorded.index], recorded, atol=1e-4)


def test_attributes_never_choose_the_rows_of_a_method_that_gets_none(table, tmp_path, empty_cache, monkeypatch):
    monkeypatch.setattr(fast, "KEPT_ROWS", 30)
    with pytest.raises(unskew.UnskewError, match=r"jtt must not see the attributes.*--blind"):
        unskew.train(table, method="jtt", out=tmp_path / "run", **OPTIONS)
    unskew.train(table, method="jtt", blind=True, epochs=1, out=tmp_path / "run", **OPTIONS)
    assert encoded(empty_cache) == 396
