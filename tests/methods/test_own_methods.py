import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from tests.scenes import QUICK, embeddings
from unskew.methods import registry

X, Y, HOSPITAL = embeddings(600, correlation=0.9, seed=0)


def probabilities(method, **options):
    return (
        unskew.RobustClassifier(method, epochs=2, weight_decay=[0.003, 0.3], **options)
        .fit(X, Y, attributes=HOSPITAL)
        .predict_proba(X)
    )


def test_an_outside_method_runs_in_compare_and_appears_in_the_report(table, tmp_path):
    @unskew.register_method
    class MyMethod(unskew.Method):
        """Smooth the <b>labels</b>.

        This paragraph is not for the report.
        """

        grid = {"smoothing": (0.1, 0.2)}  # noqa: RUF012

        def loss(self, logits, batch, trial):
            return torch.nn.functional.cross_entropy(logits, batch.targets, label_smoothing=trial["smoothing"])

    run = unskew.compare(table, methods=["erm", "my-method"], attributes="hospital", out=tmp_path, **QUICK)
    assert run.methods["my-method"].trials == 2 and run.methods["my-method"].settings.smoothing in (0.1, 0.2)
    assert set(pd.read_csv(tmp_path / "history.csv")["smoothing"].dropna()) == {0.1, 0.2}
    del registry._METHODS["my-method"]  # the run must open where the method is unknown
    page = unskew.report(run).file.read_text(encoding="utf-8")
    assert "Smooth the &lt;b&gt;labels&lt;/b&gt;." in page and "not for the report" not in page


def test_hooks_that_change_nothing_give_erm():
    @unskew.register_method
    class Plain(unskew.Method):
        def transform(self, batch, data, generator):
            return batch._replace(targets=torch.nn.functional.one_hot(batch.targets, 2).float())

        def loss(self, logits, batch, trial):
            return super().loss(logits, batch, trial)

    plain, erm = (probabilities(name, select="worst-group") for name in ("plain", "erm"))
    np.testing.assert_allclose(plain, erm, atol=1e-4)


def test_any_torch_sampler_and_a_random_transform_follow_the_seed():
    @unskew.register_method
    class Mixup(unskew.Method):
        needs = unskew.Attributes.TRAIN

        def sampler(self, data, seed):
            return torch.utils.data.WeightedRandomSampler(1 / data.group_sizes[data.groups], len(data))

        def transform(self, batch, data, generator):
            weight, targets = torch.rand((), generator=generator), torch.eye(2)[batch.targets]
            inputs = batch.inputs.lerp(batch.inputs.roll(1, 0), weight)
            return batch._replace(inputs=inputs, targets=targets.lerp(targets.roll(1, 0), weight))

    mixed = probabilities("mixup")
    np.testing.assert_array_equal(mixed, probabilities("mixup"))
    assert (mixed.argmax(axis=1) == Y)[Y != HOSPITAL].mean() > 0.7
    assert probabilities("xrm+mixup").shape == (600, 2)


def test_a_method_without_attributes_is_given_none():
    seen = []

    @unskew.register_method
    class Blind(unskew.Method):
        needs = unskew.Attributes.NONE

        def fit(self, trainer, data):
            seen.extend([data.train, *(one.groups for one in data.validation.values())])
            return super().fit(trainer, data)

    probabilities("blind")
    assert len(seen) == 8 and not any("attribute" in values for groups in seen for values in groups.subgroups)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"name": "erm"}, "built-in method"),
        ({"name": "../up"}, "cannot be called"),
        ({"needs": "train"}, "member of unskew.Attributes"),
        ({"grid": {"learning_rate": (1,)}}, "cannot hold .?learning_rate"),
    ],
)
def test_a_faulty_method_is_refused(members, message):
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.register_method(type("Faulty", (unskew.Method,), members))


@pytest.mark.parametrize("attributes", [None, HOSPITAL], ids=["without attributes", "with attributes"])
def test_a_methods_model_does_not_depend_on_which_others_run(attributes):
    def settings(methods):
        results = unskew.RobustClassifier(methods, weight_decay=[0.003, 0.3]).fit(X, Y, attributes=attributes).results_
        return {name: (one.settings, one.selected_on, one.validation) for name, one in results.methods.items()}

    names = ["erm", "erm+threshold", "upsample", "jtt", "afr", "xrm+group-dro", "early+balanced-adjustment"]
    together = settings(names)
    for name in names:
        assert settings(name) == {name: together[name]}
