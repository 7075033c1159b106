import json
import runpy
from pathlib import Path

import pytest
import torch

import unskew

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(example):
    with torch.random.fork_rng(devices=[]):
        return runpy.run_path(str(example), run_name="__main__")


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_each_example_runs_and_prints_its_result(example, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    run(example)
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed.split()
    assert not [record.message for record in caplog.records if record.levelname == "WARNING"]


def test_the_plain_loop_draws_slow_rows_more_often():
    sampler = run(EXAMPLES / "learning_speed_loop.py")["sampler"]
    chances = sampler.probabilities[sampler.speeds.argsort()]
    assert chances[:100].mean() > 2 * chances[-100:].mean()


def test_the_notebook_goes_from_a_trained_module_to_corrected_weights_and_writes_nothing(
    tmp_path, monkeypatch, empty_cache
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES / "notebook")
    cells = json.loads((EXAMPLES / "notebook/shortcut.ipynb").read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert len(code.splitlines()) < 20
    names = {}
    with torch.random.fork_rng(devices=[]):
        exec(code, names)
    assert not list(tmp_path.iterdir())

    assert names["shortcut"] == "hospital"
    across, down = names["heatmaps"].models["as-is"].classes["1"].peak
    assert max(across, down) < 0.25  # the mark is in the top left corner
    for result in ("scan", "audit", "heatmaps", "run"):
        assert "data:image/" in names[result]._repr_html_()

    test = names["table"].query("split == 'test'")
    images = torch.stack([names["dataset"][row][0] for row in test.index])
    before, after = (
        unskew.worst_group_accuracy(test["label"], names[name](images).argmax(dim=1), attributes=test["hospital"])
        for name in ("net", "corrected")
    )
    run = names["run"]
    assert (before, after) == pytest.approx(
        (names["audit"].worst_group_accuracy, run.methods[run.recommended].test.worst_group_accuracy)
    )
    assert run.recommended == "dfr"  # the network has memorised its training rows
    assert after > before + 0.2
