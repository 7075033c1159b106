"""How a run with `--folds` was evaluated, and how stable its recommendation is across the folds."""

from collections import Counter

from unskew.reports.blocks import Section, Text
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.wording import count, estimate, joined


def cross_validation(compared: ComparedMethods) -> Section:
    return Section("Cross-validation", [Text(text) for text in cross_validation_sentences(compared)])


def cross_validation_sentences(compared: ComparedMethods) -> list[str]:
    """Return what a reader must know about out-of-fold results, or nothing for a run without folds."""
    record, result = compared.record, compared.cross_validation
    if not (folds := record.settings.get("folds")):
        return []
    kind = "validation" if record.data.has_own_test else "test"
    saved = "refitted on all of them" if record.frozen else "trained on four fifths of them, and selected on the rest"
    texts = [
        f"The {kind} results come from {folds}-fold nested cross-validation on {record.data.splits['train'].n:,} rows: "
        f"each row was predicted by a model that it helped neither to train nor to select. The saved model was "
        f"{saved}. The intervals cover the sampling of rows, but not the variation between training runs."
    ]
    if result and len(compared.methods) > 1:
        name, pooled = compared.recommended.method, result.recommended
        choices = [f"{one} in {count(n, 'fold')}" for one, n in Counter(result.recommended_by_fold).most_common()]
        text = (
            f"Selection chose {joined(choices, most=20)}. Together, those models have a worst-group accuracy of "
            f"{estimate(pooled.worst_group_accuracy, pooled.worst_group_interval)}."
        )
        if name != compared.baseline.method and set(result.recommended_by_fold) != {name}:
            text += f" The {kind} results shown for {name} are theirs, because all rows took part in choosing {name}."
        texts.append(text)
    return texts
