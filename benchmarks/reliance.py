"""How often the reliance table reports a reliance that is not there, and how often it finds one that is.

Run `python -m benchmarks.reliance`. docs/statistics.md has the method and the results.
"""

import numpy as np
from scipy.special import ndtri

from unskew.data.settings import USER_MIN_GROUP
from unskew.metrics.groups import Groups
from unskew.metrics.reliance import reliance_table
from unskew.metrics.verdicts import attribute_verdicts

CLASS_DISTANCE = 2.0  # between the classes' mean scores, in standard deviations: an AUROC of 0.92
CORRELATION = 0.5  # of the scores of one patient


def cohort(
    generator: np.random.Generator, patients: int, uneven: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each image's patient, label and score. Half of the patients are sick.

    Each has 1 to 7 images. If `uneven`, most have one or two and a few have dozens, as in a hospital's archive.
    """
    sizes = (
        np.ceil(generator.lognormal(0.5, 1.2, patients)).astype(int) if uneven else generator.integers(1, 8, patients)
    )
    units = np.repeat(np.arange(patients), sizes)
    noise = np.sqrt(CORRELATION) * generator.normal(size=patients)[units]
    noise += np.sqrt(1 - CORRELATION) * generator.normal(size=len(units))
    return units, units % 2, CLASS_DISTANCE * (units % 2 - 0.5) + noise


def groups_of(labels: np.ndarray, attributes: dict[str, np.ndarray]) -> Groups:
    combinations, ids = np.unique(np.column_stack(list(attributes.values())), axis=0, return_inverse=True)
    subgroups = [dict(zip(attributes, map(str, values), strict=True)) for values in combinations.tolist()]
    return Groups(["well", "sick"], subgroups, labels, ids.ravel())


def thirds(numbers: np.ndarray) -> np.ndarray:
    return np.digitize(numbers, np.quantile(numbers, [1 / 3, 2 / 3]))


def false_findings(runs: int, patients: int, uneven: bool = False) -> float:
    """Return the share of tables with any `relies`, when none of 10 attributes has to do with the scores."""
    generator, found = np.random.default_rng([0, patients]), 0
    for _ in range(runs):
        units, labels, scores = cohort(generator, patients, uneven)
        of_patient = [generator.random(patients) < share for share in (0.5, 0.5, 0.3, 0.15)]
        of_patient += [generator.integers(values, size=patients) for values in (3, 4)]
        of_image = [generator.random(len(units)) < share for share in (0.5, 0.2)]
        attributes = {f"a{n}": values for n, values in enumerate([*(one[units] for one in of_patient), *of_image])}
        numbers = {"age": generator.normal(60, 15, patients)[units], "dose": generator.lognormal(size=len(units))}
        groups = groups_of(labels, attributes | {name: thirds(values) for name, values in numbers.items()})
        table = reliance_table(groups, scores, units=units, numbers=numbers, min_group=USER_MIN_GROUP)
        found += any(row.verdict == "relies" for row in table)
    return found / runs


def power(runs: int, patients: int = 40, shift: float = 0.8) -> tuple[float, float]:
    """Return the shares of runs in which the reliance table, and the accuracy gap, find one true reliance."""
    generator, by_table, by_gap = np.random.default_rng([1, patients]), 0, 0
    for _ in range(runs):
        units, labels, scores = cohort(generator, patients)
        site = units // 2 % 2
        scores = scores + np.sqrt(2) * ndtri(shift) * (site - 0.5)
        groups = groups_of(labels, {"site": site})
        table = reliance_table(groups, scores, units=units, min_group=USER_MIN_GROUP)
        [gap] = attribute_verdicts(groups, (scores > 0).astype(np.intp), units=units, min_group=USER_MIN_GROUP)
        by_table += any(row.verdict == "relies" for row in table)
        by_gap += gap.verdict == "gap"
    return by_table / runs, by_gap / runs


if __name__ == "__main__":
    for size, skewed in ((40, False), (100, False), (100, True)):
        rate, sizes = false_findings(1000, size, skewed), "very uneven" if skewed else "1 to 7"
        print(f"{size} patients with {sizes} images, 10 unrelated attributes: {rate:.1%} of tables report reliance")
    print("40 patients, a shift of 0.80: the table finds it in {:.1%}, and the gap in {:.1%}".format(*power(1000)))
