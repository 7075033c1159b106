"""Chest X-rays in which old age is correlated with having a finding (Johnson et al. 2019; *LA-SSL*, appendix B.1)."""

from pathlib import Path

import numpy as np
import pandas as pd

from unskew import feedback
from unskew.data.dataset import SPLITS, Data
from unskew.data.settings import DataSettings
from unskew.datasets.published import assemble, benchmark_root, decode, find, read_published
from unskew.errors import GatedDataError, UnskewError, listing

# Our own layout, then the layouts of PhysioNet's zip files and of its wget command.
FOLDERS = ("mimic-cxr", "mimic-cxr-jpg*", "mimic-cxr-jpg/*", "physionet.org/files/mimic-cxr-jpg/*")
PATIENT_FOLDERS = ("hosp", "mimic-iv*/hosp", "mimiciv/*/hosp", "physionet.org/files/mimiciv/*/hosp")
IMAGES = "mimic-cxr-2.0.0-metadata.csv"
FINDINGS = "mimic-cxr-2.0.0-chexpert.csv"
PATIENTS = "patients.csv"
VIEWS = ("AP", "PA")
OLD = 90
_NO_FINDING = {"1.0": "no finding", "1": "no finding", "": "finding"}


def load(settings: DataSettings) -> Data:
    folder, image_path, finding_path, patient_path = _locate(benchmark_root(settings))
    images = read_published(image_path, ["dicom_id", "subject_id", "study_id", "ViewPosition"])
    studies = read_published(finding_path, ["study_id", "No Finding"]).drop_duplicates("study_id").set_index("study_id")
    patients = read_published(patient_path, ["subject_id", "anchor_age"]).drop_duplicates("subject_id")
    ages = pd.to_numeric(patients.set_index("subject_id")["anchor_age"], errors="coerce")
    table = images.assign(
        label=images["study_id"].map(decode(studies["No Finding"], _NO_FINDING, finding_path)),
        age=images["subject_id"].map(ages),
    )
    table = table[table["ViewPosition"].isin(VIEWS)].dropna(subset=["label", "age"])
    if table.empty:
        raise UnskewError(
            f"No AP or PA image in {image_path} has both a study in {finding_path.name} and an age in {patient_path}. "
            "The ages must come from MIMIC-IV: MIMIC-III numbers its patients differently."
        )
    feedback.note(f"Kept {len(table):,} of {len(images):,} X-rays: the AP and PA views with a label and an age.")
    subjects = table["subject_id"]
    names = zip(subjects, table["study_id"], table["dicom_id"], strict=True)
    return assemble(
        settings.data,
        paths=[f"files/p{subject[:2]}/p{subject}/s{study}/{image}.jpg" for subject, study, image in names],
        splits=_split_by_patient(subjects, settings.data_seed),
        labels=table["label"],
        attributes={"age": np.where(table["age"] >= OLD, "old", "young")},
        images=folder,
        units=subjects,
        positive="no finding",
    )


def _split_by_patient(subjects: pd.Series, seed: int) -> pd.Series:
    """Split the patients 8:1:1 into train, validation and test."""
    patients = np.random.default_rng(seed).permutation(sorted(subjects.unique()))
    tenth = min(max(1, round(len(patients) / 10)), len(patients) // 3)
    splits = np.repeat(SPLITS, [len(patients) - 2 * tenth, tenth, tenth])
    return subjects.map(pd.Series(splits, index=patients))


def _locate(root: Path) -> tuple[Path, Path, Path, Path]:
    images = find(root, FOLDERS, f"{IMAGES}.gz", IMAGES)
    folder = images.parent if images else root / FOLDERS[0]
    findings = find(folder, [], f"{FINDINGS}.gz", FINDINGS)
    names = (f"{PATIENTS}.gz", PATIENTS)
    patients = find(folder, PATIENT_FOLDERS, *names) or find(root, PATIENT_FOLDERS, *names)
    files = find(folder, [], "files")
    if images and findings and patients and files:
        return folder, images, findings, patients
    parts = {"files/": files, f"{IMAGES}.gz": images, f"{FINDINGS}.gz": findings, names[0]: patients}
    raise GatedDataError(
        f"MIMIC-CXR is not under {root}: {listing(name for name, path in parts.items() if not path)} not found. "
        "Its terms do not let us download it for you.\n"
        "  1. Become a credentialed user of PhysioNet, and sign the data use agreements of\n"
        "     https://physionet.org/content/mimic-cxr-jpg/ and https://physionet.org/content/mimiciv/\n"
        f"  2. From the first, download files/, {IMAGES}.gz and {FINDINGS}.gz.\n"
        f"  3. From the second, download hosp/{names[0]}.\n"
        f"  4. Put all four in {folder}, or give their folder as --root."
    )
