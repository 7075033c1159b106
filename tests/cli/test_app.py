import json
import re
import subprocess
import sys

import pytest

import unskew
from tests.data.builders import INPUTS
from tests.reports.reader import printed
from tests.scenes import edited
from unskew import feedback
from unskew.cli.printing import demo_blocks
from unskew.cli.terminal import reporting
from unskew.reports import contents
from unskew.runs.reading import open_run


@pytest.mark.parametrize("words", [["--help"], ["compare", "--help"], ["audit", str(INPUTS / "clean.csv")]])
def test_help_and_audit_import_no_torch(words):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "unskew", *words], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "typer" in imported and "torch" not in imported


def test_every_public_function_is_a_command_but_those_for_python_alone(cli):
    for name in set(filter(str.islower, unskew.__all__)) - {"load", "register_method", "worst_group_accuracy"}:
        assert callable(getattr(unskew, name))
        assert "--json" in cli(name, "--help").stdout


def test_the_demo_finds_sees_and_corrects_its_shortcut_without_a_network(cli, tmp_path, no_network):
    done = cli("demo", "--out", tmp_path, "--json")
    result = json.loads(done.stdout)
    worst = {name: method["test"]["worst_group_accuracy"] for name, method in result["methods"].items()}
    assert worst[result["recommended"]] >= worst["erm"] + 0.2
    assert "unskew compare scans.csv" in done.stderr and (tmp_path / "report.html").exists()

    scan, maps = (open_run(tmp_path / name).record.results for name in ("scan", "heatmaps"))
    assert scan.candidates[0].name == "scanner" and not scan.duplicates
    assert not any(one.flagged for one in scan.candidates if one.name in ("ink", "reader", "weekday"))
    peaks = [maps.models[name].classes["5 to 9"].peak for name in ("erm", result["recommended"])]
    assert [x > 0.75 and y < 0.25 for x, y in peaks] == [True, False]
    story = printed(demo_blocks(tmp_path))
    assert re.findall(r"(\w+), with unskew", story) == ["Found", "Seen", "Corrected"] and "at the top right" in story
    assert done.stderr.count("Evaluating") == 1


def without_test_rows(frame):
    frame.loc[frame["split"] == "test", "split"] = "holdout"


@pytest.mark.parametrize(
    ("change", "words", "said"),
    [
        (None, ["--attribute", "hospitl"], "hospital"),
        (None, ["--method", "group-drop"], "Did you mean group-dro?"),
        (None, ["--method", "group-dro"], "no --attribute is named"),
        (None, ["--model", "resnet5"], "Did you mean resnet50?"),
        (None, ["--epochs", "ten"], "--epochs cannot be ten"),
        (None, ["--pair", "0.1"], "--pair cannot be"),
        (None, ["--pair", "0.1,0", "--weight-decay", "1"], "Give either it or them"),
        (None, ["--attribute", "path"], "bands"),
        (None, ["--where", "split=validation,test"], "no training rows"),
        (lambda frame: frame.assign(label="sick"), [], "one class"),
        (lambda frame: frame.replace({"images/3.png": "images/gone.png"}), [], "gone.png"),
        (without_test_rows, [], "holdout"),
    ],
)
def test_a_mistake_exits_with_2_and_names_its_cause_before_any_training(table, cli, tmp_path, change, words, said):
    data = edited(table, "mistaken.csv", change) if change else table
    done = cli("train", data, "--model", "mlp", *words, "--out", tmp_path / "run", "--json")
    assert (done.exit_code, done.stdout) == (2, "")
    assert said in done.stderr.partition("Error: ")[2], done.stderr
    assert not (tmp_path / "run").exists()


def test_without_a_network_a_model_that_must_be_downloaded_says_so(table, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    done = cli("train", table, "--model", "nobody/no-such-model", "--out", tmp_path / "run")
    assert done.exit_code == 2 and "nobody/no-such-model" in done.stderr and "Without a network" in done.stderr


def test_flags_take_precedence_over_a_config_file(table, cli, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text('attribute = ["hospital"]\nlimit = 20\n')
    train = json.loads(cli("inspect", table, "--config", config, "--limit", "30", "--json").stdout)["splits"]["train"]
    assert (train["n"], len(train["groups"])) == (30, 4)
    config.write_text("limmit = 20\n")
    assert '"limmit"' in cli("inspect", table, "--config", config).stderr


@pytest.mark.parametrize(("gate", "code"), [("0.5", 0), ("0.51", 1)])
def test_the_gate_exits_with_1_below_it(cli, gate, code):
    done = cli("audit", INPUTS / "clean.csv", "--attribute", "hospital", "--min-worst-group", gate, "--json")
    assert (done.exit_code, json.loads(done.stdout)["passed"]) == (code, not code)


def test_a_terminals_control_codes_in_a_label_stay_text(cli, tmp_path):
    (tmp_path / "table.csv").write_text("label,prediction\n\x1b[2Ja,b\nb,b\n")
    done = cli("audit", tmp_path / "table.csv")
    assert "\x1b" not in done.stdout + done.stderr and "\\x1b[2Ja" in done.stdout


def test_without_a_terminal_progress_prints_each_stage_once(capsys):
    with reporting():
        for stage in ("Reading images", "Evaluating 382 rows", "Evaluating 382 rows", "Evaluating 1,200 rows"):
            with feedback.track(stage, 2) as advance:
                advance(2)
    assert capsys.readouterr().err.splitlines() == ["Reading images", "Evaluating 382 rows"]


def test_the_terminal_prints_the_answer_and_leaves_the_tables_to_the_page_if_there_is_one(cli, tmp_path):
    words = ["audit", INPUTS / "clean.csv", "--attribute", "hospital"]
    unsaved, saved = cli(*words).stdout, cli(*words, "--out", tmp_path).stdout
    answer = printed(contents.answer(open_run(tmp_path).record).blocks)
    assert " ".join(saved.split()).startswith(f"{answer} The report: {tmp_path / 'report.html'}")
    assert "images by label and prediction" in unsaved and "images by label and prediction" not in saved
