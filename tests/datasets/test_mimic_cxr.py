import pandas as pd
import pytest

from tests.trees import mimic_cxr_tree
from unskew.errors import UnskewError


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return mimic_cxr_tree(tmp_path_factory.mktemp("root"))


def test_frontal_views_with_a_label_and_an_age_are_kept(root, opened):
    dataset = opened("mimic-cxr", root)
    assert len(dataset) == 80
    assert dataset.rows["label"][:2].tolist() == ["no finding", "finding"]
    assert dataset.attributes["age"][:8:2].tolist() == ["young", "young", "old", "old"]  # 35, 89, 90, 91
    assert dataset.rows["path"][2].startswith("files/p11/p11000001/s50000010/")
    assert (dataset.rows["unit"][2], dataset.positive) == ("11000001", "no finding")
    assert dataset.images.shape(79) == (40, 32)


def test_patients_are_split_eight_to_one_to_one_by_the_data_seed(root, opened):
    first, again, other = (opened("mimic-cxr", root, data_seed=seed).rows for seed in (0, 0, 1))
    assert first.groupby("split")["unit"].nunique().to_dict() == {"train": 32, "validation": 4, "test": 4}
    assert first.equals(again)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("folder", "patient_folder"),
    [(".", "."), ("physionet.org/files/mimic-cxr-jpg/2.1.0", "physionet.org/files/mimiciv/3.1/hosp")],
)
def test_other_places_are_found(folder, patient_folder, tmp_path, opened):
    assert len(opened("mimic-cxr", mimic_cxr_tree(tmp_path, 10, folder, patient_folder))) == 20


def test_an_absent_copy_fails_with_the_steps(tmp_path, opened):
    with pytest.raises(UnskewError, match=r"(?s)patients\.csv\.gz not found.*credentialed user of PhysioNet"):
        opened("mimic-cxr", tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_patients_of_another_database_are_named(tmp_path, opened):
    path = mimic_cxr_tree(tmp_path, 3) / "mimic-cxr/patients.csv.gz"
    pd.DataFrame({"subject_id": [1], "anchor_age": [50]}).to_csv(path, index=False)
    with pytest.raises(UnskewError, match="must come from MIMIC-IV"):
        opened("mimic-cxr", tmp_path)
