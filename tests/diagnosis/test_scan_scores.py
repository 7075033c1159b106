"""The scores of a scan, what it skips, and its search for near-duplicates, all in memory."""

import numpy as np
import pandas as pd
import pytest

from unskew.data.cells import as_text, blanks
from unskew.diagnosis import ranking
from unskew.diagnosis.columns import encode, reason_to_skip, standard_cells
from unskew.diagnosis.ranking import (
    FoldedRows,
    association,
    detectability,
    score_columns,
)


def cells_of(**columns):
    return pd.DataFrame({name: standard_cells(as_text(pd.Series(list(column)))) for name, column in columns.items()})


def ranked(columns, features, labels, units=None):
    cells, units = cells_of(**columns), np.arange(len(labels)) if units is None else units
    encoded = {name: encode(cells[name]) for name in cells}
    return {
        one.name: one
        for one in ranking.ranked(score_columns(cells, encoded, features, FoldedRows.of(labels, units, 0)))
    }


def test_a_column_that_agrees_with_four_labels_in_five_has_that_auroc():
    labels = np.arange(2000) % 2
    values = labels ^ (np.arange(2000) % 10 < 2)
    assert association(values, FoldedRows.of(labels, np.arange(2000), 0)).value == pytest.approx(0.8, abs=0.002)


def test_detectability_is_that_of_the_best_feature_within_a_class():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=6000)
    site = labels ^ (generator.random(6000) < 0.2)
    features = np.c_[site + 9 * labels, labels] + generator.normal(size=(6000, 2))
    [found] = detectability(features, [site[:, None] == 1], FoldedRows.of(labels, np.arange(6000), 0))
    assert found.value == pytest.approx(0.760, abs=0.02)  # Φ(1/√2), for two unit normals one apart


def test_only_a_column_that_follows_the_label_and_is_visible_is_flagged():
    generator = np.random.default_rng(0)
    labels = generator.integers(3, size=900)
    site, invisible = (np.where(generator.random(900) < 0.7, labels, generator.integers(3, size=900)) for _ in "ab")
    unrelated, dose = generator.integers(2, size=900), labels + generator.normal(size=900)
    features = 2 * np.c_[np.eye(3)[labels], np.eye(3)[site], unrelated, dose] + generator.normal(size=(900, 8))
    columns = {"invisible": invisible, "unrelated": unrelated, "dose": dose, "site": site}
    found = ranked(columns, features, labels)
    assert [name for name, one in found.items() if one.flagged] == ["site", "dose"] == list(found)[:2]
    assert found["invisible"].association > 0.8 and found["unrelated"].detectability > 0.85


def test_columns_of_patients_are_not_flagged_because_their_images_look_alike():
    generator, patients = np.random.default_rng(0), np.repeat(np.arange(30), 20)
    labels = (np.arange(30) % 2)[patients]
    features = generator.normal(size=(30, 64))[patients] + 0.1 * generator.normal(size=(600, 64))
    columns = {f"coin {index}": generator.integers(2, size=30)[patients] for index in range(20)}
    assert not any(one.flagged for one in ranked(columns, features, labels, patients).values())
    assert sum(one.flagged for one in ranked(columns, features, labels).values()) > 3


def test_more_candidates_make_each_p_value_larger():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=300)
    weak, features = labels ^ (generator.random(300) < 0.38), generator.normal(size=(300, 4))
    others = {f"coin {index}": generator.integers(2, size=300) for index in range(9)}
    alone, among = (ranked({"weak": weak} | more, features, labels)["weak"] for more in ({}, others))
    assert among.association_p_value == pytest.approx(10 * alone.association_p_value)


def test_a_column_comes_before_an_image_property_that_is_only_slightly_stronger():
    generator, labels = np.random.default_rng(0), np.arange(1000) % 2
    color = labels ^ (generator.random(1000) < 0.1)
    columns = {"image.color": color, "site": color ^ (np.arange(1000) % 201 == 0)}
    found = ranked(columns, color[:, None] + generator.normal(scale=0.1, size=(1000, 2)), labels)
    assert list(found) == ["site", "image.color"] and found["site"].association < found["image.color"].association


def test_what_determines_the_label_is_flagged_only_if_it_is_a_property_of_the_files():
    generator, labels = np.random.default_rng(0), np.arange(400) % 2
    kind, severity = generator.integers(2, size=400), labels + generator.random(400)
    columns = {"findings": labels * (1 + kind), "severity": severity, "image.format": labels}
    found = ranked(columns, np.c_[kind, severity] + generator.normal(scale=0.1, size=(400, 2)), labels)
    assert all(one.determines_label for one in found.values()) and found["findings"].detectability > 0.9
    assert [name for name, one in found.items() if one.flagged] == ["image.format"]
    assert found["image.format"].detectability is None


ROWS = range(400)


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("accession", [7919 * row for row in ROWS], "is an identifier"),
        ("file", [f"a/{row}.png" for row in ROWS], "is an identifier"),
        ("patient_id", [row // 25 for row in ROWS], "is an identifier"),
        ("visit_id", [row // 6 for row in ROWS], "is an identifier"),
        ("history", [f"cough for {row} days" for row in ROWS], "is free text"),
        ("notes", ["normal" if row % 3 else f"see {row}" for row in ROWS], "is free text"),
        ("empty", [""] * 400, "is blank in every scanned row"),
        ("rare", [row == 3 for row in ROWS], "has no two values with 5 rows each"),
        ("site_id", [row % 15 for row in ROWS], None),
        ("location", [f"Ward {row % 4 if row % 3 else row}, St Anne's Hospital, Leeds" for row in ROWS], None),
        ("weight", [50 + row / 7 for row in ROWS], None),
        ("image.size", [200 + row for row in ROWS], None),
    ],
)
def test_identifiers_and_free_text_are_skipped_but_not_places_or_measurements(name, column, reason):
    cells = cells_of(**{name: column})[name]
    assert reason_to_skip(cells, encode(cells), blanks(cells.index), asked_for=False) == reason
