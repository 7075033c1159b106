"""Run folders made from invented predictions, so that pages are tested without training."""

import itertools
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
from PIL import Image

from unskew.methods.registry import all_methods
from unskew.metrics.groups import Groups
from unskew.metrics.measure import measure
from unskew.metrics.results import GroupSize
from unskew.metrics.rules import CRITERIA
from unskew.metrics.verdicts import attribute_verdicts
from unskew.models.architecture import Architecture, SavedModel
from unskew.results import (
    Audit,
    ChosenSettings,
    ColumnMatch,
    Comparison,
    Discovery,
    MethodResult,
    Pretraining,
    Selection,
    Slice,
    SplitSizes,
    Training,
)
from unskew.runs import layout
from unskew.runs.reading import open_run
from unskew.runs.record import (
    AuditRecord,
    BalancedTrial,
    CompareRecord,
    DataSummary,
    DiscoverRecord,
    Example,
    PretrainRecord,
    SlicePictures,
    SpeedCurve,
    TrainRecord,
)

SKEWED = (0.98, 0.8, 0.5, 0.96)
EVEN = (0.92, 0.9, 0.88, 0.91)
GUESSING = (0.52, 0.5, 0.48, 0.51)
HOSTILE = ("<b>x</b>", "[red]", "$5 $6", "=1+1", "</style><script>", '"><img src=x>', "{{ 7*7 }}", "胸部", "مريض")
ENCODER = Architecture(kind="small-cnn", name="small-cnn", image_size=16)
EPOCHS = 8
SWEPT = ChosenSettings(trial=1, epoch=6, learning_rate=0.01, weight_decay=1e-4)
SETTINGS = {
    "as-is": ChosenSettings(),
    "logit-adjustment": SWEPT.model_copy(update={"tau": 1.5}),
    "jtt": SWEPT.model_copy(update={"repeats": 1200}),
    "dfr": ChosenSettings(trial=1, inverse_l1=0.3),
    "afr": ChosenSettings(trial=1, gamma=4, anchor=0.01),
}
NEEDS = {name: method.needs.value for name, method in all_methods().items()}
EVERY_METHOD = [name for name in NEEDS if not name.startswith(("xrm", "early"))]
EVERY_METHOD += ["xrm+downsample", "xrm+group-dro", "early+logit-adjustment"]


@dataclass(frozen=True)
class Data:
    """Groups run through the values of the attribute within each class. Sizes and accuracies repeat to fill them."""

    classes: tuple = ("healthy", "sick")
    values: tuple = ("North", "South")
    sizes: tuple = (200,)
    attribute: str = "hospital"
    fingerprint: str = "3f9a1c07be52d846"
    rows_a_unit: int = 0
    name: str = "my scans.csv"
    train_sizes: tuple = (900, 50, 30, 400)
    has_scores: bool = True

    def groups(self):
        pairs = list(itertools.product(self.classes, self.values or [None]))
        rows = pd.DataFrame(pairs, columns=["label", self.attribute])
        rows = rows.loc[rows.index.repeat(np.resize(self.sizes, len(pairs)))]
        return Groups.of(rows["label"], rows[[self.attribute] if self.values else []], self.classes)

    def predictions(self, groups, accuracies):
        place = pd.Series(groups.ids).groupby(groups.ids).cumcount().to_numpy()
        right = place < np.round(np.resize(accuracies, groups.count) * groups.sizes)[groups.ids]
        return np.where(right, groups.labels, (groups.labels + 1) % len(self.classes))

    def metrics(self, accuracies):
        groups = self.groups()
        predictions = self.predictions(groups, accuracies)
        return measure(
            groups,
            predictions,
            units=np.arange(len(predictions)) // self.rows_a_unit if self.rows_a_unit else None,
            train_sizes=np.where(groups.sizes > 0, np.resize(self.train_sizes, groups.count), 0),
            positive=self.classes[1] if len(self.classes) == 2 else None,
            scores=predictions + np.random.default_rng(0).normal(0, 0.3, len(predictions)) if self.has_scores else None,
            min_group=10,
        )

    def common(self, command, **settings):
        groups = self.groups()
        sizes = [
            GroupSize(label=groups.key(g)[0], attributes=groups.key(g)[1], n=n) for g, n in enumerate(groups.sizes)
        ]
        splits = dict.fromkeys(("train", "validation", "test"), SplitSizes(n=len(groups.ids), groups=sizes))
        trained = np.resize(self.train_sizes, groups.count).tolist()
        train_groups = [size.model_copy(update={"n": n}) for size, n in zip(sizes, trained, strict=True)]
        splits["train"] = SplitSizes(n=sum(trained), groups=train_groups)
        return {
            "command_line": ["unskew", command, self.name, "--attribute", self.attribute],
            "settings": {"seed": 0, "unit": None, **settings},
            "versions": {"unskew": "0.1.0", "torch": "2.14.1"},
            "data": DataSummary(
                name=self.name,
                fingerprint=self.fingerprint,
                classes=list(self.classes),
                attributes=[self.attribute] if self.values else [],
                has_units=bool(self.rows_a_unit),
                splits=splits,
            ),
        }


PLAIN = Data()


def method_result(name, data, accuracies, train_like_score=None, selected_on="attributes"):
    metrics = data.metrics(accuracies)
    score = metrics.worst_group_accuracy
    settings = SETTINGS.get(name, SWEPT)
    selections = [
        Selection(
            validation=kind,
            select=rule,
            settings=settings,
            validation_score=train_like_score if train_like_score and kind == "train-like" else score,
            test_n=metrics.n,
            test_accuracy=metrics.accuracy,
            test_accuracy_interval=metrics.accuracy_interval,
            test_worst_group_accuracy=score,
            test_worst_group_interval=metrics.worst_group_interval,
        )
        for kind, rule in CRITERIA
    ]
    return MethodResult(
        method=name,
        settings=settings,
        trials=0 if name == "as-is" else 3,
        needs=NEEDS[name],
        selected_on="inferred-groups" if selected_on == "attributes" and NEEDS[name] == "none" else selected_on,
        failed_trials=["the loss became NaN in epoch 3"] if name == "group-dro" else [],
        validation_score=score,
        validation=metrics if selected_on == "attributes" else replace(data, values=()).metrics(accuracies),
        test=metrics,
        selections=selections,
    )


def compare_record(
    methods=None,
    *,
    data=PLAIN,
    recommended=None,
    tied=(),
    balanced=(EVEN,),
    warnings=(),
    train_like=None,
    selected_on="attributes",
    select="worst-group",
    skipped=None,
    **settings,
):
    """`methods` gives each one's accuracies by group. The last is recommended, unless another is named."""
    methods = methods or {"erm": SKEWED, "group-dro": EVEN}
    results = {
        name: method_result(name, data, own, (train_like or {}).get(name), selected_on) for name, own in methods.items()
    }
    recommended = recommended or list(methods)[-1]
    baseline = next(name for name in ("as-is", "erm", recommended) if name in methods)
    return CompareRecord(
        **data.common("compare", **settings),
        model=SavedModel(architecture=ENCODER, classes=list(data.classes)),
        frozen=False,
        validation="as-given",
        select=select,
        errors_of=baseline,
        errors=_examples("error", results[baseline].test.worst_group, data.classes[0]),
        confusions=_examples("confused", results[recommended].test.worst_group, data.classes[0])[:2],
        balanced=[
            BalancedTrial(settings=ChosenSettings(learning_rate=0.1**i), groups=data.metrics(accuracies).groups)
            for i, accuracies in enumerate(balanced)
        ],
        results=Comparison(
            folder="run",
            warnings=list(warnings),
            recommended=recommended,
            tied=list(tied),
            selected_on=selected_on,
            methods=results,
            skipped=skipped or {},
        ),
    )


def train_record(method="erm", accuracies=SKEWED, *, data=PLAIN, **options):
    record = compare_record({method: accuracies}, data=data, balanced=(), **options)
    results = Training(**dict(record.results.methods[method]), folder="run", warnings=[])
    return TrainRecord(**dict(record) | data.common("train") | {"command": "train", "results": results})


def audit_record(accuracies=SKEWED, *, data=PLAIN, split="test", passed=None):
    groups = data.groups()
    verdicts = attribute_verdicts(groups, data.predictions(groups, accuracies), min_group=10)
    results = Audit(
        **dict(data.metrics(accuracies)), verdicts=verdicts, split=split, passed=passed, folder=None, warnings=[]
    )
    record = AuditRecord(**data.common("audit"), results=results)
    return record.model_copy(
        update={"settings": record.settings | {"min_worst_group": None if passed is None else 0.8}}
    )


def pretrain_record(*, data=PLAIN, auroc=0.85, effective_size=0.4, epochs=EPOCHS, sampler="learning-speed", **settings):
    generator = np.random.default_rng(len(sampler))
    kinds = (True, False) if data.values else (None,)
    curves = [
        SpeedCurve(
            label=label,
            aligned=aligned,
            n=100,
            speeds=list(np.log(np.arange(epochs) + 3) * (2.6 - (aligned is False) / 2 + generator.normal(0, 0.1))),
        )
        for label, aligned in dict.fromkeys([(None, None), *itertools.product((None, *data.classes), kinds)])
    ]
    common = data.common("pretrain", sampler=sampler, objective="nt-xent", **settings)
    group = common["data"].splits["train"].groups[0]
    return PretrainRecord(
        **common,
        model=SavedModel(architecture=ENCODER),
        results=Pretraining(
            folder="run",
            warnings=[],
            epochs=epochs,
            loss=3.2,
            support=0.9,
            effective_size=effective_size,
            conflict_auroc=auroc,
        ),
        curves=curves,
        spectrum=[*np.exp(-np.arange(60) / len(sampler)), 0.0],
        slowest=_examples("slow", group),
        fastest=_examples("fast", group),
    )


def discover_record(confirmed=(True, False), *, data=PLAIN, errors=60):
    """A slice for each of `confirmed`."""
    common = data.common("discover")
    group = common["data"].splits["train"].groups[-1]
    slices = [
        Slice(
            id=f"slice-{rank}",
            label=group.label,
            n=40,
            accuracy=0.4 if holds else 0.8,
            interval=(0.263, 0.554) if holds else (0.652, 0.895),
            class_n=200,
            class_accuracy=0.85,
            class_interval=(0.794, 0.893),
            confirmed=holds,
            p_value=0.0002 if holds else 0.6,
            train_n=90,
            matches=[ColumnMatch(column=data.attribute, value=data.values[-1], inside=0.7, outside=0.1)] * holds,
        )
        for rank, holds in enumerate(confirmed, start=1)
    ]
    results = Discovery(
        folder="run",
        warnings=[],
        slices=slices,
        source="runs/erm",
        fitting_rows=400,
        confirming_rows=401,
        errors=errors,
    )
    kept = SlicePictures(typical=_examples("in", group, data.classes[0]), rest=_examples("out", group, group.label))
    return DiscoverRecord(**common, results=results, pictures={one.id: kept for one in slices})


def saved(folder, record):
    """Write the record with the files that it names, and open the run."""
    (folder / layout.EXAMPLES).mkdir(parents=True)
    (folder / layout.RECORD).write_text(record.model_dump_json(), encoding="utf-8")
    examples = [
        example for name in ("errors", "confusions", "slowest", "fastest") for example in getattr(record, name, [])
    ]
    examples += [example for kept in getattr(record, "pictures", {}).values() for example in kept.typical + kept.rest]
    for example in examples:
        Image.radial_gradient("L").resize((24, 24)).save(folder / layout.EXAMPLES / example.file)
    if record.command not in ("audit", "discover"):
        _history(record).to_csv(folder / layout.HISTORY, index=False)
    return open_run(folder)


def in_memory(run):
    """The same run as a function returns it for objects in memory: without a folder, a command line or a file."""
    results = run.record.results.model_copy(update={"folder": None, "source": None})
    record = run.record.model_copy(update={"results": results, "command_line": []})
    return SimpleNamespace(record=record, history=run.history, picture=run.picture, heatmaps=run.heatmaps)


def _examples(name, group, prediction=None):
    known = {"label": group.label, "attributes": group.attributes, "prediction": prediction}
    return [Example(file=f"{name}-{i}.png", path=f"scans/patient-{i}.png", value=0.9, **known) for i in range(6)]


def _history(record):
    if record.command == "pretrain":
        epochs = np.arange(1, record.results.epochs + 1)
        size = np.maximum(record.results.effective_size, 1 / epochs)
        return pd.DataFrame({"epoch": epochs, "loss": 3 + 1 / epochs, "support": size**0.2, "effective_size": size})
    methods = record.results.methods.values() if record.command == "compare" else [record.results]
    rows = [
        [
            m.method,
            trial,
            epoch,
            1 / epoch + place / 20,
            *[m.validation_score * (1 - (0.5 + trial % 2 / -5) ** epoch)] * len(CRITERIA),
        ]
        for place, m in enumerate(methods)
        if m.method not in ("as-is", "erm+threshold", "dfr", "afr")
        for trial in range(3)
        for epoch in range(1, 3 if trial == 2 and m.failed_trials else EPOCHS + 1)
    ]
    return pd.DataFrame(rows, columns=["method", "trial", "epoch", "loss", *map(":".join, CRITERIA)])
