"""Programs written for release 0.1.0 keep working. These tests use only public names, so that a redesign keeps them.

`released-interface.json` lists what that release offered. Removing an entry breaks users' programs.

| section | holds |
|---|---|
| `flags` | each command's flags. `...` marks one that can be repeated |
| `plurals` | the second keyword that some flags have in Python |
| `choices`, `values` | all values of a flag that has few, and one valid value of each other flag |
| `signatures` | parameters. `=` marks an optional one, and those after `*` are given by name |
| `shapes` | JSON keys. `key:Shape` holds an object, `key[]:Shape` a list, and `key.*:Shape` objects by name |

A shape's entry `:Shape` stands for all the keys of that other shape.
"""

import inspect
import json
import re
import typing
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import torch
from pydantic import ValidationError
from torch import nn

import unskew
from tests.papers.recipes import own_recipe
from tests.scenes import embeddings, scans

RELEASED = json.loads(Path(__file__).with_name("released-interface.json").read_text(encoding="utf-8"))
STORED = Path(__file__).parent / "runs/format-1"
SIZES = {"train": (40, 6), "validation": (20, 20), "test": (4, 4)}
QUICK = {"attribute": "hospital", "unit": "patient", "epochs": 1, "weight_decay": 0.1, "precision": "32"}
ON_FEATURES = QUICK | {"features": "features.npy"}
X, Y, HOSPITAL = embeddings(200, correlation=0.7, seed=0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with the images and tables that the tests name."""
    folder = tmp_path_factory.mktemp("interface")
    frame = pd.read_csv(scans(folder, SIZES))
    is_sick, is_south = frame["label"] == "sick", frame["hospital"] == "South"
    noise = np.random.default_rng(0).random((3, len(frame)))
    frame = frame.assign(Edema=is_sick * 1, mass=frame.index % 2, view=np.where(noise[0] < 0.5, "AP", "PA"))
    frame.assign(old=noise[1], new=0.6 * is_sick + 0.4 * noise[2]).to_csv(folder / "wide.csv", index=False)
    frame.drop(columns="split").to_csv(folder / "unsplit.csv", index=False)
    np.save(folder / "features.npy", np.c_[is_sick + noise[0], is_south + noise[1]])
    own_recipe(folder, "scans.csv", 'probe.pretrain = {{ model = "small-cnn", epochs = 2 }}\nbalanced-probe', "# ")
    (folder / "settings.toml").write_text("", encoding="utf-8")
    return folder


@pytest.fixture(autouse=True)
def _in_the_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


# Flags and keyword arguments


def keyword_of(flag):
    return flag.removeprefix("--").replace("-", "_")


@pytest.fixture
def help_lines(cli, monkeypatch):
    """Call it with a command, for each flag's line in its `--help`."""
    monkeypatch.setenv("COLUMNS", "1000")

    def lines_of(command):
        text = re.sub(r"\x1b\[[\d;]*m", "", cli(command, "--help").stdout)
        return dict(re.findall(r"^\W*?(--[a-z-]+)(.*)", text, re.MULTILINE))

    return lines_of


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_help_shows_every_released_flag_and_choice(command, help_lines):
    lines = help_lines(command)
    for flag in RELEASED["flags"][command]:
        words = re.findall(r"[\w-]+", lines[flag.rstrip(".")])
        assert set(RELEASED["choices"].get(flag.rstrip("."), [])) <= set(words), flag


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_is_a_typed_keyword_argument(command, help_lines):
    function = getattr(unskew, command)
    [options] = typing.get_args(typing.get_type_hints(function)["options"])
    typed = {*inspect.signature(function).parameters, *typing.get_type_hints(options)}
    untyped = {"--help", "--json", "--list", "--dry-run"}  # the last one is in the overloads
    untyped |= {"--features"} if command == "pretrain" else set()  # it is refused there
    for flag in help_lines(command).keys() - untyped:
        assert {keyword_of(flag), RELEASED["plurals"].get(flag)} & typed, flag


# What a flag must be given with.
COMPANIONS = {
    "--finding": {"multi_label": True},
    "--freeze-batch-norm": {"fine_tune": True},
    "--weights": {"model": "small-cnn"},
    "--weights-class": {"model": "small-cnn", "weights": "mine.pt"},
    "--words": {"describe": True},
    "--threshold": {"score": "score"},
    "--resume": {"out": "run"},
}


def keyword_arguments(flag):
    """Yield each way to give a flag in Python: by each of its names, with each of its values."""
    name = flag.rstrip(".")
    values = RELEASED["choices"].get(name) or [RELEASED["values"][name]]
    keywords = [keyword_of(name)]
    if flag.endswith("..."):
        values = [*values, values]
        keywords += [RELEASED["plurals"][name]] if name in RELEASED["plurals"] else []
    for keyword in keywords:
        for value in values:
            yield COMPANIONS.get(name, {}) | {keyword: value}


@pytest.mark.parametrize("command", [command for command in RELEASED["flags"] if command != "demo"])
def test_every_released_keyword_takes_its_released_values(command):
    """Arguments are checked before the input is opened, so valid ones lead to a complaint of that, or of no Slurm."""
    function = getattr(unskew, command)
    required = {"predict": {"out": "out.csv"}, "export": {"out": "out.onnx"}}.get(command, {})

    def complaint(**arguments):
        with pytest.raises(unskew.UnskewError) as caught:
            function("absent.toml", **arguments | required)
        return str(caught.value)

    assert "absent.toml" not in complaint(no_such_keyword=1)
    flags = [flag for flag in RELEASED["flags"][command] if flag not in ("--json", "--list")]
    calls = [arguments for flag in flags for arguments in keyword_arguments(flag)]
    complaints = {str(arguments): complaint(**arguments) for arguments in calls}
    assert {call: text for call, text in complaints.items() if not re.search("absent.toml|on PATH", text)} == {}


def test_every_released_name_is_exported():
    assert set(RELEASED["names"]) <= set(unskew.__all__)
    assert [member.name for member in unskew.Attributes][:4] == ["TRAIN", "VALIDATION", "OPTIONAL", "NONE"]


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_released_call_still_fits_the_signature(name):
    signature, released = inspect.signature(resolve_name(f"unskew.{name}")), RELEASED["signatures"][name]
    instance = {"self": None} if "self" in signature.parameters else {}
    star = next((place for place, word in enumerate(released) if word.startswith("*")), len(released))
    positional = [*instance, *(word.rstrip("=") for word in released[:star])]
    named = [word for word in released if not word.startswith("*")]
    assert list(signature.parameters)[: len(positional)] == positional
    signature.bind(*positional)
    signature.bind(**instance, **{word.rstrip("="): None for word in named})
    signature.bind(**instance, **{word: None for word in named if not word.endswith("=")})


# JSON keys and run folders


def key_paths(shape):
    """Yield the full path of each key of a released shape, such as ("methods", "*", "test", "groups", "[]", "n")."""
    for entry in RELEASED["shapes"][shape]:
        key, _, inner_shape = entry.partition(":")
        path = tuple(re.findall(r"\[]|[^.\[]+", key))
        if inner_shape:
            yield from (path + rest for rest in key_paths(inner_shape))
        else:
            yield path


def is_in_document(path, value):
    """Return whether every object along the path has its key. A null or an empty list has nothing to lack."""
    if not path or value is None:
        return True
    step, rest = path[0], path[1:]
    if not isinstance(value, list if step == "[]" else dict):
        return False
    if step in ("[]", "*"):
        return all(is_in_document(rest, item) for item in (value if step == "[]" else value.values()))
    return step in value and is_in_document(rest, value[step])


def is_in_schema(path, node, definitions):
    if "$ref" in node:
        return is_in_schema(path, definitions[node["$ref"].rpartition("/")[2]], definitions)
    if not path:
        return True
    if alternatives := node.get("anyOf") or node.get("oneOf"):
        return any(is_in_schema(path, alternative, definitions) for alternative in alternatives)
    children = node.get("properties", {}) | {"[]": node.get("items"), "*": node.get("additionalProperties")}
    child = children.get(path[0])
    return isinstance(child, dict) and is_in_schema(path[1:], child, definitions)


def missing_from_document(shape, document):
    return [".".join(path) for path in key_paths(shape) if not is_in_document(path, document)]


def missing_from_type(shape, result):
    """The schema also shows the keys below those that are null or empty in this result."""
    schema = type(result).model_json_schema(mode="serialization")
    return [".".join(path) for path in key_paths(shape) if not is_in_schema(path, schema, schema.get("$defs", {}))]


def words_of(options):
    for keyword, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            yield "--" + keyword.replace("_", "-")
            if value is not True:
                yield value


PREDICTIONS = ["path", "split", "unit", "label", "prediction", "hospital", "probability:healthy", "probability:sick"]
SPLITS = ["path", "split", "unit", "label", "hospital", "image_root"]
PAGE = {"run.json": [], "report.html": []}
TRAINED = PAGE | {"model.safetensors": [], "history.csv": ["trial", "epoch"]}
TRAINED |= {"predictions.csv": PREDICTIONS, "splits.csv": [*SPLITS, "feature_row", "feature_row_count"]}
FINDINGS = {"label": ["Edema", "mass"], "attribute": "view"}
FINDING_COLUMNS = ["path", "split", "prediction", "label:Edema", "label:mass", "probability:Edema", "probability:mass"]

# The command, its arguments and its flags; the shape of its JSON; the files of its run, with their columns.
CALLS = {
    "inspect": ("inspect", ["wide.csv"], {"attribute": "hospital", "label": "label"}, "Inspection", {}),
    "scan": (
        "scan",
        ["scans.csv"],
        {"unit": "patient", "model": STORED / "pretrain"},
        "Scan",
        PAGE | {"splits.csv": SPLITS},
    ),
    "train": ("train", ["wide.csv"], ON_FEATURES | {"attribute": ["hospital", "view"]}, "Training", TRAINED),
    "compare": (
        "compare",
        ["unsplit.csv"],
        ON_FEATURES | {"method": ["erm", "upsample"], "folds": 3},
        "Comparison",
        TRAINED | {"splits.csv": [*SPLITS, "fold"]},
    ),
    "train findings": (
        "train",
        ["wide.csv"],
        ON_FEATURES | FINDINGS,
        "MultiLabelTraining",
        PAGE | {"predictions.csv": FINDING_COLUMNS},
    ),
    "compare findings": (
        "compare",
        ["wide.csv"],
        ON_FEATURES | FINDINGS | {"method": "erm"},
        "MultiLabelComparison",
        PAGE | {"predictions.csv": FINDING_COLUMNS},
    ),
    "dry run": ("train", ["scans.csv"], ON_FEATURES | {"dry_run": True}, "Estimate", {}),
    "pretrain": (
        "pretrain",
        ["scans.csv"],
        {"attribute": "hospital", "unit": "patient", "model": "small-cnn", "epochs": 1, "precision": "32"},
        "Pretraining",
        PAGE | {"model.safetensors": [], "splits.csv": SPLITS, "speeds.csv": ["path", "speed", "probability"]},
    ),
    "audit": (
        "audit",
        ["wide.csv"],
        {"attribute": "hospital", "score": ["old", "new"], "positive": "sick", "split": "hospital:test=South"},
        "Audit",
        PAGE,
    ),
    "audit findings": ("audit", [STORED / "multi-label/predictions.csv"], {"attribute": "view"}, "MultiLabelAudit", {}),
    "discover": (
        "discover",
        [STORED / "compare"],
        {"root": "."},
        "Discovery",
        PAGE | {"slices.csv": ["path", "slice"], "splits.csv": [*SPLITS, "slice"]},
    ),
    "explain": ("explain", [STORED / "compare", "scans.csv"], {"limit": 4}, "Explanation", PAGE | {"heatmaps.npz": []}),
    "reproduce": ("reproduce", ["recipe.toml"], {"seeds": "0"}, "Reproduction", PAGE | {"runs": []}),
    "predict": ("predict", [STORED / "compare", "images"], {"out": "new.csv", "overwrite": True}, "Predicted", {}),
    "export": ("export", [STORED / "features"], {"out": "new.onnx", "overwrite": True}, "Exported", {}),
    "report": ("report", [STORED / "audit"], {"out": "new.html", "overwrite": True}, "Reported", {}),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_command_gives_its_released_keys_files_and_columns(call, cli, tmp_path, request):
    command, arguments, options, shape, files = CALLS[call]
    if command == "export":
        request.getfixturevalue("onnxruntime")
    if files:
        can_resume = "--resume" in RELEASED["flags"][command]  # the second call then only reads the results
        options = options | {"out": tmp_path, "resume" if can_resume else "overwrite": True}

    printed = cli(command, *arguments, *words_of(options), "--json")
    assert printed.exit_code == 0, printed.stderr
    assert missing_from_document(shape, json.loads(printed.stdout)) == []

    result = getattr(unskew, command)(*arguments, **options)
    assert missing_from_type(shape, result) == []
    with pytest.raises(ValidationError, match="frozen"):
        setattr(result, next(key_paths(shape))[0], None)

    for name, columns in files.items():
        assert (tmp_path / name).exists(), name
        if columns:
            assert set(columns) <= set(pd.read_csv(tmp_path / name)), name
    if files:
        record = json.loads((Path(result) / "run.json").read_bytes())
        assert missing_from_document("Record", record) + missing_from_document(shape, record["results"]) == []


def test_the_demo_returns_a_comparison():
    schema = typing.get_type_hints(unskew.demo)["return"].model_json_schema(mode="serialization")
    assert all(is_in_schema(path, schema, schema["$defs"]) for path in key_paths("Comparison"))


def test_every_released_recipe_is_listed(cli):
    listed = json.loads(cli("reproduce", "--list", "--json").stdout)
    assert missing_from_document("Recipes", listed) == []
    assert set(RELEASED["recipes"]) <= {recipe["name"] for recipe in listed["recipes"]}


def test_every_released_method_runs_under_its_name(tmp_path):
    methods = [name for name in RELEASED["methods"] if name != "as-is"]  # it needs a classifier: see below
    run = unskew.compare("scans.csv", model=STORED / "pretrain", methods=methods, out=tmp_path, **QUICK)
    assert set(methods) <= set(run.methods)


def test_the_measured_attributes_keep_their_names():
    names = ["brightness", "contrast", "sharpness", "saturation", "color", "size", "aspect_ratio", "format"]
    for name in names:
        groups = unskew.inspect("scans.csv", attributes=f"image.{name}").splits["train"].groups
        assert list(groups[0].attributes) == [f"image.{name}"]


def test_a_failed_gate_exits_with_1_and_a_mistake_with_2(cli):
    audit = ["audit", "wide.csv", "--positive", "sick", "--min-worst-group", "0.99", "--min-group", "1"]
    assert [cli(*audit, "--score", column).exit_code for column in ("new", "old", "absent")] == [0, 1, 2]


def test_a_program_written_for_the_release_runs(tmp_path, caplog):
    config = tmp_path / "settings.toml"
    config.write_text('epochs = 1\nattribute = ["hospital"]\nunit = "patient"\nmodel = "mlp"', encoding="utf-8")
    options = {"method": ["erm", "dfr"], "pair": "0.05,0.001", "config": config, "seed": None}
    run = unskew.compare(data="scans.csv", out=tmp_path / "run", **options)
    assert set(run.methods) == {"erm", "dfr"} and run.methods["erm"].settings.learning_rate == 0.05
    assert run.warnings and set(run.warnings) <= {text for name, _, text in caplog.record_tuples if name == "unskew"}
    assert unskew.audit(table=run.folder / "predictions.csv", attribute="hospital").n == 16

    predicted = pd.read_csv(unskew.predict(run=run, images=Path("images"), out=tmp_path / "all.csv").file)
    assert len(predicted) == 188 and {"path", "prediction", "probability:sick"} <= set(predicted)
    model = unskew.load(run)
    assert list(model.classes) == ["healthy", "sick"] and model(torch.rand(1, 3, 30, 40)).shape == (1, 2)

    unskew.explain(run, "images/7.png", out=tmp_path / "heatmaps")
    with np.load(tmp_path / "heatmaps/heatmaps.npz") as heatmaps:
        assert heatmaps["maps"].shape == (len(heatmaps["method"]), len(heatmaps["path"]), 16, 16)


# RobustClassifier and Method


def test_the_estimator_keeps_its_parameters_and_fitted_attributes():
    parameters = {word.rstrip("=") for word in RELEASED["signatures"]["RobustClassifier"] if word != "*"}
    classifier = unskew.RobustClassifier(["erm", "upsample"], folds=3, epochs=1, weight_decay=0.1)
    assert parameters <= set(classifier.get_params())

    classifier.fit(X, np.array(["healthy", "sick"])[Y], attributes={"hospital": HOSPITAL}, units=np.arange(200) // 2)
    assert classifier.classes_.tolist() == ["healthy", "sick"] and classifier.n_features_in_ == 2
    assert set(classifier.folds_) == {0, 1, 2} and classifier.out_of_fold_proba_.shape == (200, 2)
    logits = classifier.module_(torch.tensor(X, dtype=torch.float32))
    np.testing.assert_allclose(
        classifier.module_.probabilities(logits).detach(), classifier.predict_proba(X), atol=1e-5
    )
    assert missing_from_type("FitResults", classifier.results_) == []
    assert missing_from_document("FitResults", classifier.results_.model_dump(mode="json")) == []


def test_as_is_scores_a_users_module_on_their_validation_set():
    module = nn.Linear(2, 2)
    module.load_state_dict({"weight": torch.tensor([[0.0, 0], [1, 0]]), "bias": torch.tensor([0.5, 0])})
    classifier = unskew.RobustClassifier("as-is", model=module)
    classifier.fit(X[:100], Y[:100], attributes=HOSPITAL[:100], validation=(X[100:], Y[100:], HOSPITAL[100:]))
    expected = np.mean((X[100:, 0] > 0.5) == Y[100:])
    assert classifier.results_.methods["as-is"].validation.accuracy == pytest.approx(expected)


def fitted(method, fine_tune):
    """Fit a method on all 200 rows, as linear heads or as a whole network, and return its results."""
    network = {"model": nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 2)), "fine_tune": True}
    options = {"epochs": 1, "learning_rate": 0.01, "weight_decay": 0, "device": "cpu"} | (network if fine_tune else {})
    classifier = unskew.RobustClassifier(method, validation="as-given", **options)
    classifier.fit(X, Y, attributes=HOSPITAL, validation=embeddings(100, correlation=0.5, seed=1))
    return classifier.results_.methods[method]


@pytest.mark.parametrize("fine_tune", [False, True])
def test_a_methods_hooks_receive_what_the_docs_say(fine_tune):
    received = {}

    @unskew.register_method
    class EveryHook(unskew.Method):
        """Record what each hook is given."""

        needs = unskew.Attributes.TRAIN
        grid = {"focus": (1, 2)}  # noqa: RUF012
        network_grid = {"focus": (3,)}  # noqa: RUF012

        def fit(self, trainer, data):
            received["data"] = data
            return super().fit(trainer, data)

        def sampler(self, data, seed):
            received["seed"] = seed
            return torch.utils.data.SubsetRandomSampler(range(50))

        def transform(self, batch, data, generator):
            received["batch"], received["generator"] = batch, generator
            return batch._replace(targets=nn.functional.one_hot(batch.targets, 2).float())

        def loss(self, logits, batch, trial):
            received["logits"], received["targets"], received["focus"] = logits, batch.targets, trial["focus"]
            return nn.functional.cross_entropy(logits, batch.targets)

    result = fitted("every-hook", fine_tune)
    assert result.description.startswith("Record what each hook is given.")
    assert {received["focus"], result.settings.focus} <= ({3} if fine_tune else {1, 2})
    assert isinstance(received["seed"], int) and isinstance(received["generator"], torch.Generator)

    data, batch = received["data"], received["batch"]
    assert isinstance(data, unskew.TrainingData) and len(data) == 200 and data.frozen != fine_tune
    assert data.targets.tolist() == Y.tolist()
    assert data.group_sizes[data.groups].tolist() == np.bincount(2 * Y + HOSPITAL)[2 * Y + HOSPITAL].tolist()
    assert isinstance(batch, unskew.Batch) and batch.index.max() < 50 and len(batch.inputs) == len(batch.index)
    assert torch.equal(batch.targets, data.targets[batch.index]) and torch.equal(batch.groups, data.groups[batch.index])
    assert received["logits"].shape == received["targets"].shape == (len(batch.index), 2)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_an_objective_scores_every_model_of_its_trials_at_once(fine_tune):
    received = {}

    class PairLoss(nn.Module):
        def forward(self, logits, targets, groups):
            received["shapes"] = logits.shape, targets.shape, groups.shape
            losses = torch.stack([nn.functional.cross_entropy(model_logits, targets) for model_logits in logits])
            return losses.view(2, -1).sum(dim=0)

    @unskew.register_method
    class Pairs(unskew.Method):
        name = "side-by-side"
        grid = {"power": (1, 2)}  # noqa: RUF012
        models_per_trial = 2

        def objective(self, data, trials):
            received["powers"] = [trial["power"] for trial in trials]
            return PairLoss()

    assert fitted("side-by-side", fine_tune).trials == 2 and set(received["powers"]) <= {1, 2}
    logits_shape, [rows], groups_shape = received["shapes"]
    assert logits_shape == (2 * len(received["powers"]), rows, 2) and groups_shape == (rows,)
