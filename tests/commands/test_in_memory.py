"""The commands on a `Data`, with the user's own module or function, beside the same commands on files."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import unskew
from tests import scenes
from unskew import UnskewError

MEAN, STD = torch.tensor([0.5, 0.4, 0.3]).view(3, 1, 1), 0.2
FLAGS = ("--attribute", "hospital", "--unit", "patient")


class Normalised(torch.utils.data.Dataset):
    def __init__(self, pixels):
        self.pixels = pixels

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, row):
        return (torch.from_numpy(self.pixels[row]).permute(2, 0, 1) / 255 - MEAN) / STD, "a label that is ignored"


class Net(nn.Module):
    """It follows the tint, and its other features hold the stripes."""

    def __init__(self, outputs=2):
        super().__init__()
        self.last = nn.Linear(3, outputs)
        weight = torch.tensor([[0.0, 0, 0], [3, 0.5, -0.5]])[-outputs:]
        self.last.load_state_dict({"weight": weight, "bias": torch.zeros(outputs)})

    def forward(self, images):
        images = images * STD + MEAN
        sign = torch.arange(8) % 2 * 2.0 - 1
        tint = (images[:, 2] - images[:, 0]).mean(dim=(1, 2))
        stripes = [10 * (images.mean(dim=(1, axis)) * sign).mean(dim=1) for axis in (3, 2)]
        return self.last(torch.stack([5 * tint, *stripes], dim=1))


@pytest.fixture(scope="module")
def frame(table):
    return pd.read_csv(table)


@pytest.fixture(scope="module")
def pixels(table, frame):
    return np.stack([np.array(Image.open(table.parent / path)) for path in frame["path"]])


def data_of(inputs, frame, **changes):
    columns = {"attributes": frame[["hospital"]], "units": frame["patient"], "split": frame["split"]}
    return unskew.Data(inputs, **{"labels": frame["label"], **columns, **changes})


@pytest.fixture(scope="module")
def data(pixels, frame):
    return data_of(Normalised(pixels), frame)


@pytest.fixture(autouse=True)
def _nothing_is_written(request, tmp_path_factory, monkeypatch):
    """Every test works in an empty directory, and one without `tmp_path` must not fill the cache either."""
    folder = tmp_path_factory.mktemp("empty")
    monkeypatch.chdir(folder)
    if "tmp_path" not in request.fixturenames:
        monkeypatch.setenv("UNSKEW_CACHE", str(folder / "cache"))
    yield
    assert not list(folder.iterdir())


def assert_same(first, second):
    """Assert that two JSON values are equal, up to rounding."""
    if isinstance(first, dict):
        assert first.keys() == second.keys()
        for key in first.keys() - {"folder", "warnings", "source"}:
            assert_same(first[key], second[key])
    elif isinstance(first, list):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    else:
        assert first == (pytest.approx(second, abs=2e-4) if isinstance(first, float) else second)


@pytest.fixture
def same_figures(cli, tmp_path):
    def check(result, *words, keys=None, writes=True):
        command = cli(*words, "--json", *(["--out", tmp_path / words[0]] if writes else []))
        assert command.exit_code == 0, command.stderr
        printed, returned = json.loads(command.stdout), result.model_dump(mode="json")
        assert_same(*({key: side[key] for key in keys or printed} for side in (printed, returned)))

    return check


def test_inspect_train_and_compare_give_the_commands_figures(same_figures, table, pixels, frame):
    data, flags = data_of(pixels, frame), [f"--{key}={value}".replace("_", "-") for key, value in scenes.QUICK.items()]
    same_figures(unskew.inspect(data), "inspect", table, *FLAGS, writes=False)
    same_figures(
        unskew.train(data, method="upsample", **scenes.QUICK), "train", table, *FLAGS, *flags, "--method=upsample"
    )
    methods = ["--method=erm", "--method=group-dro"]
    same_figures(
        unskew.compare(data, methods=["erm", "group-dro"], **scenes.QUICK), "compare", table, *FLAGS, *flags, *methods
    )


def test_scan_and_pretrain_give_the_commands_figures(same_figures, table, pixels, frame):
    data = data_of(pixels, frame)
    scan = unskew.scan(data, model="mlp")
    assert (scan.candidates[0].name, scan.command) == ("hospital", None)
    by_files = unskew.scan(data_of([table.parent / path for path in frame["path"]], frame), model="mlp")
    assert_same(scan.candidates[0].model_dump(), by_files.candidates[0].model_dump())
    same_figures(by_files, "scan", table, "--unit=patient", "--model=mlp", keys=["candidates", "n", "units"])
    pretrained = unskew.pretrain(data, model="small-cnn", epochs=2, precision="32")
    same_figures(pretrained, "pretrain", table, *FLAGS, "--model=small-cnn", "--epochs=2", "--precision=32")
    assert unskew.train(data, model=pretrained).test.n == 96


def test_the_commands_that_take_a_model_give_the_functions_figures(
    same_figures, table, pixels, frame, comparison, tmp_path
):
    data, model = data_of(pixels, frame), unskew.load(comparison)
    audit = unskew.audit(data, model=model)
    assert audit.worst_group_accuracy == comparison.methods[comparison.recommended].test.worst_group_accuracy
    same_figures(audit, "audit", table, *FLAGS, "--model", comparison.folder)
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    same_figures(
        audit,
        "audit",
        table,
        *FLAGS,
        "--model=mlp",
        "--weights",
        tmp_path / "weights.pt",
        keys=["groups"],
        writes=False,
    )
    same_figures(
        audit,
        "audit",
        comparison.folder / "predictions.csv",
        "--attribute=hospital",
        keys=["groups", "verdicts", "subgroups"],
        writes=False,
    )
    assert unskew.discover(tmp_path / "audit", model="mlp", out=tmp_path / "slices").confirming_rows == 48

    in_memory = unskew.train(data, **scenes.QUICK)
    saved = unskew.train(table, attributes="hospital", unit="patient", out=tmp_path / "run", **scenes.QUICK)
    same_figures(unskew.explain(in_memory, limit=8), "explain", saved.folder, "--limit=8")
    same_figures(unskew.discover(in_memory), "discover", saved.folder, keys=["errors", "fitting_rows", "searched"])
    same_figures(
        unskew.predict(in_memory, data, out=tmp_path / "rows.csv"),
        "predict",
        saved.folder,
        table,
        "--out",
        tmp_path / "files.csv",
        keys=["counts", "n"],
        writes=False,
    )


@pytest.mark.parametrize("outputs", [1, 2])
def test_the_corrected_weights_load_into_the_users_class_and_give_the_runs_figures(outputs, data, pixels, frame):
    net = Net(outputs)
    run = unskew.compare(data, model=net)
    assert torch.equal(net.last.weight, Net(outputs).last.weight)
    corrected = Net(outputs)
    corrected.load_state_dict(run.model_.state_dict())
    before, after = (unskew.audit(data, model=model).worst_group_accuracy for model in (net, corrected))
    assert (before, after) == tuple(run.methods[name].test.worst_group_accuracy for name in ("as-is", run.recommended))
    assert before < 0.1 < 0.8 < after
    assert list(unskew.explain(run, limit=4).models) == ["as-is", run.recommended]


def test_a_saved_run_holds_weights_for_the_users_class(data, tmp_path):
    run = unskew.compare(data, model=Net(), out=tmp_path / "run")
    corrected = Net()
    corrected.load_state_dict(load_file(tmp_path / "run/model.safetensors"))
    assert torch.equal(corrected.last.weight, run.model_.last.weight)
    with pytest.raises(UnskewError, match=r"your own class Net.*load_state_dict"):
        unskew.load(tmp_path / "run")
    assert unskew.report(tmp_path / "run").file.is_file()


def test_a_module_that_cannot_hold_the_correction_is_never_returned_as_corrected(data):
    run = unskew.compare(data, model=nn.Sequential(Net(), nn.Tanh()), methods=["upsample"])
    assert run.recommended == "upsample"
    with pytest.raises(UnskewError, match="does not end in one that could hold it"):
        run.model_  # noqa: B018


def test_a_function_is_audited_and_explained_as_its_module_is(data):
    def scores(batch):
        return Net()(batch).softmax(dim=1)[:, 1].detach().numpy()

    of_module, of_function = (unskew.audit(data, model=model) for model in (Net(), scores))
    assert of_function.groups == of_module.groups
    maps = [unskew.explain(model, data, limit=4).models["as-is"].classes["sick"].mean_map for model in (Net(), scores)]
    assert np.corrcoef(np.ravel(maps[0]), np.ravel(maps[1]))[0, 1] > 0.9
    assert unskew.discover(scores, data, model="mlp").slices[0].confirmed


def test_without_a_split_every_row_is_taken_as_unseen(pixels, frame):
    data = data_of(Normalised(pixels), frame, split=None)
    found = unskew.discover(Net(), data=data)
    assert unskew.audit(data, model=Net()).n == found.fitting_rows + found.confirming_rows == len(frame)
    assert unskew.explain(Net(), data, limit=4).available == len(frame)
    conflicting = (frame["label"] == "sick") != (frame["hospital"] == "South")
    assert ((np.array(found.slice_of_rows) != "none") == conflicting).mean() > 0.95
    assert any("no split" in text for text in unskew.train(data, model=Net()).warnings)


def test_a_run_is_not_audited_on_its_own_training_rows(pixels, frame):
    data = data_of(pixels, frame, split=None)
    run = unskew.train(data, **scenes.QUICK)
    assert unskew.audit(data, model=run).groups == run.test.groups


def test_inputs_without_labels_are_explained_for_the_prediction(pixels):
    explanation = unskew.explain(Net(), Normalised(pixels), limit=6)
    assert (explanation.explains, explanation.n) == ("prediction", 6)


def test_pictures_undo_the_normalisation(data, pixels):
    shown = np.stack([data.images.read(row, 8) for row in range(20)])
    for channel in range(3):
        assert np.corrcoef(shown[..., channel].ravel(), pixels[:20, ..., channel].ravel())[0, 1] > 0.99


def test_a_fitted_estimator_stands_for_a_run(data, pixels, frame, tmp_path, onnxruntime):
    train = (frame["split"] != "test").to_numpy()
    estimator = unskew.RobustClassifier(model=Net())
    with pytest.raises(UnskewError, match="not fitted"):
        unskew.explain(estimator, data)
    estimator.fit(Normalised(pixels[train]), frame["label"][train], attributes=frame["hospital"][train])
    estimator = pickle.loads(pickle.dumps(estimator))
    assert unskew.audit(data, model=estimator).groups == unskew.audit(data, model=estimator.model_).groups
    assert unskew.discover(estimator, data).errors < 10
    assert unskew.explain(estimator, data, limit=4).recommended == estimator.results_.recommended
    assert "Net" in unskew.report(estimator.results_, out=tmp_path / "page.html").file.read_text()
    with pytest.raises(UnskewError, match="does not hold its data"):
        unskew.discover(estimator)

    file = unskew.export(estimator, out=tmp_path / "model.onnx").file
    batch = torch.stack([Normalised(pixels)[row][0] for row in range(7)])
    _, risks = onnxruntime.InferenceSession(file).run(None, {"images": batch.numpy()})
    np.testing.assert_allclose(risks, estimator.predict_proba(batch), atol=1e-4)


def test_findings_are_scanned_audited_explained_and_searched(pixels, frame):
    random = np.random.default_rng(0)
    findings = pd.DataFrame({"edema": random.integers(2, size=len(frame)), "effusion": frame["label"] == "sick"})
    findings = findings.astype(float).mask(random.random(findings.shape) < 0.05)
    data = data_of(Normalised(pixels), frame, labels=findings, split=None)
    net = nn.Sequential(Net(), nn.Sigmoid())
    top = unskew.scan(data, model=net).candidates[0]
    assert (top.name, top.finding, top.flagged) == ("hospital", "effusion", True)
    audit = unskew.audit(data, model=net)
    assert audit.labels["effusion"].n == findings["effusion"].notna().sum()
    assert audit.labels["effusion"].worst_group_accuracy < 0.1
    maps = unskew.explain(net, data, limit=8).models["as-is"].classes
    assert not np.any(maps["edema"].mean_map) and np.any(maps["effusion"].mean_map)  # the first output is constant
    confirmed = {found.label for found in unskew.discover(net, data).slices if found.confirmed}
    assert confirmed == {"effusion", "not effusion"}
    run = unskew.compare(data_of(Normalised(pixels), frame, labels=findings), model=net, methods=["erm", "upsample"])
    assert (
        unskew.audit(data_of(Normalised(pixels), frame, labels=findings), model=run.model_).labels["effusion"].accuracy
        > 0.8
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: unskew.audit(data), "holds no predictions"),
        (lambda data: unskew.audit(data, model=nn.Flatten()), "returns 192 values per row, and the labels have 2"),
        (lambda data: unskew.explain(nn.Linear(5, 2), data), r"cannot take X: on a batch of shape \(8, 3, 8, 8\)"),
        (lambda data: unskew.compare(data, model=nn.Conv2d(3, 2, 1)), "must return N×D"),
        (lambda data: unskew.compare(data, model="mlp"), r"floats in \[0, 1\]"),
        (lambda data: unskew.compare(data, unit="patient"), "unit is for a table"),
        (lambda data: unskew.compare(data, model=Net(), loggers="tensorboard"), "need a run folder"),
        (
            lambda data: unskew.compare(data, model=lambda batch: Net()(batch), fine_tune=True),
            "no weights to fine-tune",
        ),
        (lambda data: unskew.discover(Net()), "data=unskew.Data"),
        (lambda data: unskew.explain(Net()), "Give the images"),
        (lambda data: unskew.audit(data, model=7), "model must be"),
        (lambda data: unskew.export(Net(), out="model.onnx"), "torch.onnx.export"),
        (lambda data: unskew.train(unskew.Data(np.eye(3))), "has no labels"),
        (lambda data: unskew.Data(np.eye(3), [0, 1]), "X has 3 rows and y has 2"),
        (lambda data: unskew.Data(np.eye(3), [0, 1, None]), "no label in row 2"),
        (lambda data: unskew.Data(np.eye(3), [0, 1, 0.5]), "must hold classes"),
        (lambda data: unskew.Data(iter([]), []), "must support len"),
        (lambda data: unskew.inspect(unskew.Data(np.eye(3), [0, 1, 0], split=["train", "tset", "test"])), '"tset"'),
    ],
)
def test_a_mistake_gives_one_clear_error(call, message, data):
    with pytest.raises(UnskewError, match=message):
        call(data)
