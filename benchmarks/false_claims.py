"""How often a default comparison claims to be clearly better than `erm` on data that has no shortcut.

    python -m benchmarks.false_claims [RUNS]

The two classes are equally common and the hospital is unrelated to them, so every such claim counts as false.
"""

import logging
import sys

import numpy as np

from unskew import RobustClassifier

ROWS, FEATURES = 400, 16


def claims_a_gain(seed: int, *, rows_per_patient: int, has_attribute: bool) -> bool:
    """A fifth of the patients are from the smaller hospital, which shows clearly in one feature."""
    random = np.random.default_rng(seed)
    count = ROWS // rows_per_patient
    patients = np.arange(ROWS) // rows_per_patient
    labels, hospitals = (np.arange(count) % 2)[patients], (random.random(count) < 0.2)[patients]
    features = (random.normal(size=(count, FEATURES))[patients] + random.normal(size=(ROWS, FEATURES))) / np.sqrt(2)
    features[:, 0] += 1.8 * labels
    features[:, 1] += 4 * hospitals
    classifier = RobustClassifier(random_state=seed)
    classifier.fit(features, labels, attributes=hospitals if has_attribute else None, units=patients)
    return bool(classifier.results_.clearly_better_than_erm)


if __name__ == "__main__":
    logging.getLogger("unskew").setLevel(logging.ERROR)
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for has_attribute in (True, False):  # the runs have one row and four rows per patient in turn
        claims = [
            claims_a_gain(seed, rows_per_patient=4 ** (seed % 2), has_attribute=has_attribute) for seed in range(runs)
        ]
        print(f"{'with' if has_attribute else 'without'} the attribute: {sum(claims)} of {runs} runs")
