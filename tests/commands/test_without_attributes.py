import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from tests.scenes import QUICK, edited, scans
from unskew.methods.afr import afr_weights


def blank(table, *splits):
    def erase(frame):
        frame.loc[frame["split"].isin(splits), "hospital"] = ""

    return edited(table, f"blank-{'-'.join(splits)}.csv", erase)


@pytest.fixture(scope="module")
def scrambled(table):
    def scramble(frame):
        seen = frame["split"] != "test"
        frame.loc[seen, "hospital"] = np.random.default_rng(0).choice(["North", "South", "East", ""], seen.sum())

    return edited(table, "scrambled.csv", scramble)


@pytest.fixture(scope="module")
def blind(table, tmp_path_factory):
    return unskew.compare(
        table, attributes="hospital", unit="patient", blind=True, out=tmp_path_factory.mktemp("run"), **QUICK
    )


def test_scrambled_attributes_leave_a_blind_run_as_it_was(scrambled, blind, tmp_path):
    other = unskew.compare(scrambled, attributes="hospital", unit="patient", blind=True, out=tmp_path, **QUICK)
    assert (other.recommended, other.tied) == (blind.recommended, blind.tied)
    assert {name: m.settings for name, m in other.methods.items()} == {
        name: m.settings for name, m in blind.methods.items()
    }
    assert (tmp_path / "model.safetensors").read_bytes() == (blind.folder / "model.safetensors").read_bytes()


def test_a_blind_run_scores_only_the_test_rows_by_attribute_and_says_how_it_selected(blind):
    erm = blind.methods["erm"]
    assert (len(erm.validation.groups), len(erm.test.groups)) == (2, 4)
    assert blind.selected_on in ("inferred-groups", "classes")
    assert "--blind hides them" in blind.skipped["group-dro"] and "dfr" in blind.skipped


def test_a_method_that_needs_no_attributes_is_chosen_alike_whatever_they_hold(scrambled, wide_comparison, tmp_path):
    comparison = wide_comparison
    names = [name for name in comparison.methods if name in ("jtt", "afr") or name.startswith("xrm+")]
    options = {"attributes": "hospital", "unit": "patient", "select": "worst-group", **QUICK}
    other = unskew.compare(scrambled, methods=names, out=tmp_path, **options)
    assert [other.methods[name].settings for name in names] == [comparison.methods[name].settings for name in names]
    assert {method.selected_on for method in other.methods.values()} <= {"inferred-groups", "classes"}


def test_dfr_on_inferred_groups_builds_on_a_model_that_no_attribute_chose(table, tmp_path):
    options = {"attributes": "hospital", "method": "xrm+dfr", "dry_run": True}
    assert {trial.method for trial in unskew.train(table, **options, **QUICK).trials} == {
        "xrm, twins",
        "dfr, first stage",
    }


def test_attributes_on_validation_alone_are_inferred_for_training(tmp_path):
    data = blank(scans(tmp_path / "data", {"train": (100, 2), "validation": (30, 30), "test": (50, 50)}), "train")
    methods = ["erm", "dfr", "group-dro"]
    result = unskew.compare(data, attributes="hospital", methods=methods, out=tmp_path / "run", **QUICK)
    assert list(result.methods) == ["erm", "group-dro", "dfr"]
    assert result.selected_on == "attributes"
    assert result.methods["dfr"].test.worst_group_accuracy > result.methods["erm"].test.worst_group_accuracy + 0.1
    assert len(result.methods["dfr"].test.groups) == 4


def test_validation_attributes_that_cannot_be_inferred_still_select(tmp_path):
    random = np.random.default_rng(0)
    features, split = random.normal(size=(300, 4)), np.repeat(["train", "validation", "test"], 100)
    site = np.where(split == "train", "", random.choice(["a", "b"], 300))
    data = unskew.Data(features, features[:, 0] > 0, attributes=pd.DataFrame({"site": site}), split=split)
    result = unskew.compare(data)
    assert any("only the validation rows' values are used" in warning for warning in result.warnings)
    assert result.selected_on == "attributes"
    assert "dfr" in result.methods
    assert "group-dro" not in result.methods


def test_attributes_on_training_alone_allow_group_dro_and_no_dfr(table, tmp_path):
    data = blank(table, "validation", "test")
    with pytest.raises(unskew.UnskewError, match="dfr cannot run: it needs attributes on the validation rows"):
        unskew.train(data, attributes="hospital", method="dfr", out=tmp_path, **QUICK)
    assert unskew.train(data, attributes="hospital", method="group-dro", out=tmp_path, **QUICK).selected_on == "classes"


def test_dfr_is_not_scored_on_rows_that_it_was_fitted_on(tmp_path):
    """Of pure noise, a head can learn the rows that it sees, and no others."""
    data = scans(tmp_path, sizes={"train": (10, 10), "validation": (50, 50), "test": (5, 5)}, noise=1000)
    result = unskew.train(data, attributes="hospital", method="dfr", out=tmp_path / "run", **QUICK)
    rows = pd.read_csv(unskew.predict(result, data, out=tmp_path / "all.csv").file).merge(pd.read_csv(data))
    fitted = rows.query("split == 'validation'")
    assert result.validation.accuracy < 0.62 < 0.7 < (fitted["prediction"] == fitted["label"]).mean()
    recorded = unskew.audit(result.folder / "predictions.csv", where="split=validation")
    assert recorded.accuracy == result.validation.accuracy


def test_xrm_finds_the_groups_that_erm_fails(tmp_path):
    data = scans(tmp_path, sizes={"train": (400, 20), "validation": (60, 60), "test": (100, 100)}, noise=0.2)
    flags = QUICK | {"epochs": 8, "learning_rate": 0.01, "methods": ["erm", "xrm+upsample"]}
    result = unskew.compare(data, attributes="hospital", blind=True, out=tmp_path / "run", **flags)
    worst = {name: method.test.worst_group_accuracy for name, method in result.methods.items()}
    assert (result.recommended, result.selected_on) == ("xrm+upsample", "inferred-groups")
    assert worst["xrm+upsample"] > worst["erm"] + 0.1


def test_wrong_labels_are_not_taken_for_a_minority(tmp_path):
    def mislabel(frame):
        wrong = (frame["split"] != "test") & (frame.index % 7 == 0)
        frame.loc[wrong, "label"] = frame["label"].map({"sick": "healthy", "healthy": "sick"})

    data = scans(tmp_path, sizes={"train": (100, 100), "validation": (60, 60), "test": (40, 40)}, noise=0.05)
    flags = QUICK | {"epochs": 16, "batch_size": 32, "learning_rate": 0.02, "methods": ["erm", "xrm+upsample"]}
    result = unskew.compare(edited(data, "noisy.csv", mislabel), out=tmp_path / "run", **flags)
    assert result.selected_on == "classes"
    assert result.methods[result.recommended].test.accuracy > 0.95


def test_afr_weights_fall_with_confidence_and_with_the_size_of_the_class():
    weights = afr_weights(
        torch.tensor([1.0, 0.5, 1.0]), torch.tensor([0, 0, 1]), gamma=torch.tensor([0, 2 * np.log(4)])
    )
    assert weights.flatten().tolist() == pytest.approx([1 / 4, 1 / 4, 1 / 2, 1 / 7, 4 / 7, 2 / 7])
