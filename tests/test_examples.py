import runpy
from pathlib import Path

import pytest
import torch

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
