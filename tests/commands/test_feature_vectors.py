"""Commands on a table with feature vectors in place of images."""

import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from tests.scenes import embeddings

FEATURES, LABELS, HOSPITAL = embeddings(1500, correlation=0.85, seed=0)
FRAME = pd.DataFrame({"label": np.array(["no", "yes"])[LABELS], "hospital": HOSPITAL, "year": np.arange(1500) % 5})
OPTIONS = {"attributes": "hospital", "where": "year=0,1,2,3", "epochs": 2, "validation": "as-given"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("features") / "run"
    return unskew.compare(FRAME, features=FEATURES, methods=["erm", "group-dro"], out=out, **OPTIONS)


@pytest.fixture(scope="module")
def files(run):
    np.save(run.folder.parent / "features.npy", FEATURES)
    FRAME.to_csv(run.folder.parent / "table.csv", index=False)
    return run.folder.parent / "table.csv", run.folder.parent / "features.npy"


def test_files_on_the_command_line_give_what_arrays_give(run, files, cli, tmp_path):
    flags = ["--attribute", "hospital", "--where", "year=0,1,2,3", "--epochs", 2, "--method", "group-dro"]
    flags += ["--validation", "as-given"]
    assert cli("train", files[0], "--features", files[1], *flags, "--out", tmp_path).exit_code == 0
    assert run.recommended == "group-dro" and run.methods["group-dro"].test.worst_group_accuracy > 0.7
    assert (tmp_path / "predictions.csv").read_text() == (run.folder / "predictions.csv").read_text()


def test_predict_and_load_take_feature_vectors_and_give_the_runs_probabilities(run, files, cli, tmp_path):
    stored = pd.read_csv(run.folder / "predictions.csv")
    assert cli("predict", run.folder, "--features", files[1], "--out", tmp_path / "a.csv").exit_code == 0
    unskew.predict(run, FRAME, features=FEATURES, out=tmp_path / "b.csv")
    model = unskew.load(run)
    loaded = model.probabilities(model(torch.from_numpy(FEATURES).float()))[:, 1].detach().numpy()
    for values in (
        *(pd.read_csv(tmp_path / name)["probability:yes"].to_numpy() for name in ("a.csv", "b.csv")),
        loaded,
    ):
        assert values[stored["path"]] == pytest.approx(stored["probability:yes"].to_numpy(), abs=1e-4)
    with pytest.raises(unskew.UnskewError, match="takes 2 features per row, and --features has 3"):
        unskew.predict(run, features=np.ones((4, 3)), out=tmp_path / "c.csv")
    with pytest.raises(unskew.UnskewError, match=r"trained on feature vectors. Give .*--features"):
        unskew.predict(run, files[0], out=tmp_path / "c.csv")


def test_discover_takes_the_features_again_and_refuses_others(tmp_path):
    erm = unskew.train(FRAME, features=FEATURES, out=tmp_path / "erm", where="year=0,1,2,3")
    found = unskew.discover(erm, features=FEATURES, out=tmp_path / "slices")
    assert found.slices and found.warnings == []
    with pytest.raises(unskew.UnskewError, match="--features"):
        unskew.discover(erm, out=tmp_path / "again")
    assert "changed" in unskew.discover(erm, features=FEATURES[::-1], out=tmp_path / "again").warnings[0]


def test_a_dry_run_and_a_resumed_run_work_and_a_model_is_refused(run):
    assert len(unskew.train(FRAME, features=FEATURES, dry_run=True, **OPTIONS).trials) == 9
    again = {"methods": ["erm", "group-dro"], "out": run.folder, "resume": True, **OPTIONS}
    assert unskew.compare(FRAME, features=FEATURES, **again) == run
    with pytest.raises(unskew.UnskewError, match="cannot be resumed"):
        unskew.compare(FRAME, features=FEATURES + 1, **again)
    with pytest.raises(unskew.UnskewError, match="--model is for images"):
        unskew.train(FRAME, features=FEATURES, model="mlp")
