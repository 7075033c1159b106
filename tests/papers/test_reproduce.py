import json
import statistics

import pytest

import unskew
from tests import trees
from tests.papers.recipes import own_recipe
from tests.processes.runs import epochs_ended
from unskew.papers.cells import cells_of
from unskew.papers.recipe import RecipeFile
from unskew.runs.reading import open_run

RECIPES = {"bridging": 42, "la-ssl-cifar10": 13, "la-ssl-sensitivity": 8, "la-ssl-subgroups": 32}  # and their rows


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for tree in (trees.mnist_tree, trees.cifar10_tree, trees.waterbirds_tree, trees.celeba_tree, trees.mimic_cxr_tree):
        tree(folder)
    return folder


def test_the_list_names_every_recipe(cli):
    assert [one["name"] for one in json.loads(cli("reproduce", "--list", "--json").stdout)["recipes"]] == [*RECIPES]
    assert "Tables 1 and 2" in cli("reproduce", "--list").stdout


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_runs_at_smoke_scale(cli, root, tmp_path, name):
    done = cli("reproduce", name, "--scale", "smoke", "--root", root, "--out", tmp_path, "--json")
    assert done.exit_code == 0, done.stderr
    result = json.loads(done.stdout)
    assert len(result["rows"]) == RECIPES[name] and all(row["seeds"] for row in result["rows"])
    assert {"dataset", "method", "condition", "metric", "ours", "published"} <= result["rows"][0].keys()
    assert any("--epochs is" in text for text in result["departures"])
    figure = {"bridging": "Balanced diagnosis: waterbirds", "la-ssl-sensitivity": "Sensitivity"}.get(name, "Spectrum")
    assert f"<h2>{figure}</h2>" in (tmp_path / "report.html").read_text()


def test_an_absent_gated_set_leaves_blank_rows_and_one_sweep_serves_both_tables(tmp_path):
    root = trees.waterbirds_tree(tmp_path / "data")
    only = ["waterbirds", "celeba-cut", "erm"]
    with epochs_ended() as ended:
        result = unskew.reproduce("bridging", scale="smoke", root=root, only=only, out=tmp_path / "run")
    filled = [(row.table, row.dataset, row.method, row.published) for row in result.rows if row.ours is not None]
    assert filled == [("Table 1", "waterbirds", "erm", 0.717), ("Table 2", "waterbirds", "erm", 0.5)]
    assert (len(result.rows), ended) == (42, [1])
    assert any("celeba-cut, so its rows stay blank" in text and "agreement" in text for text in result.warnings)


def test_a_users_recipe_keeps_each_seed_and_resumes_where_it_stopped(table, cli, tmp_path):
    recipe, out = own_recipe(tmp_path, table), tmp_path / "run"
    with epochs_ended(stop_at=4), pytest.raises(KeyboardInterrupt):
        unskew.reproduce(recipe, out=out)
    with epochs_ended() as ended:
        unskew.reproduce(recipe, out=out, resume=True)
    assert ended == [2, 1, 2, 1, 2]  # the rest of the encoder, which both probes share, and the probes
    with pytest.raises(unskew.UnskewError, match="already holds"):
        unskew.reproduce(recipe, out=out)

    assert "±" in cli("reproduce", recipe, "--out", out, "--resume", "--seeds", "0,1", "--only", "upsample").stdout
    rows = open_run(out).record.results.rows
    assert [len(row.seeds) for row in rows] == [2, 2, 1, 1, 1, 1]
    tests = [open_run(out / seed.run).record.results.test for seed in rows[0].seeds]
    assert [seed.value for seed in rows[0].seeds] == [test.accuracy for test in tests]
    assert (rows[0].ours, rows[0].published) == (statistics.fmean(test.accuracy for test in tests), 0.9)
    assert (rows[1].condition, rows[1].seeds[0].value) == ("North", tests[0].subgroups[0].recall)


def test_a_method_is_trained_under_its_own_name_whatever_the_recipes_default(table, tmp_path):
    recipe = RecipeFile.find(str(own_recipe(tmp_path, table, "[train]", '[train]\nmethod = "erm"'))).at("paper")
    assert [cell.steps[-1].options["method"] for cell in cells_of(recipe, [0], tmp_path)] == [
        "upsample",
        "erm",
        "upsample",
    ]


def test_a_moved_reproduction_resumes_and_stale_runs_are_never_tabulated(table, tmp_path):
    first = unskew.reproduce(own_recipe(tmp_path, table), out=tmp_path / "first", root=tmp_path / "elsewhere")
    out = first.folder.rename(tmp_path / "moved")
    assert unskew.reproduce(tmp_path / "recipe.toml", out=out, resume=True).rows == first.rows
    changed = own_recipe(tmp_path, table, '"small-cnn", epochs = 2', '"small-cnn", epochs = 1')
    with pytest.raises(unskew.UnskewError, match="--epochs was 2 and is now 1"):
        unskew.reproduce(changed, out=out, resume=True, only="upsample")
    unskew.reproduce(changed, out=out, overwrite=True, only="upsample")
    assert [run.parts[-3] for run in out.glob("runs/*/*/*/*")] == ["upsample"]


def test_a_warning_names_the_methods_that_caused_it(table, tmp_path):
    recipe = own_recipe(tmp_path, table, '"small-cnn"', '"small-cnn", floor = 0, quantile = 0, steepness = 1000')
    collapsed = [text for text in unskew.reproduce(recipe, out=tmp_path / "run").warnings if "collapsed" in text]
    assert [text.split(":")[0] for text in collapsed] == ["scans, with probe, balanced-probe"]


def test_a_dry_run_lists_the_papers_trials_and_writes_nothing(root, tmp_path):
    only = ["colored-mnist", "margin-scaling"]
    estimate = unskew.reproduce("bridging", root=root, only=only, seeds=[0, 1], dry_run=True, out=tmp_path / "run")
    assert (len(estimate.trials), {trial.epochs for trial in estimate.trials}) == (72, {50})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("[tables.", "[tabels.", 'no key "tabels". Did you mean tables?'),
        ("metrics =", "metric =", 'under tables.Ours: There is no key "metric". Did you mean metrics?'),
        ("epochs = 2", "epoch = 2", 'no setting "epoch" in train. Did you mean epochs?'),
        ("[tables.", "[cpu.train]\nbatch = 2\n[tables.", 'no setting "batch" in train. Did you mean batch_size?'),
        ('"accuracy"', '"acuracy"', 'no metric "acuracy". Did you mean accuracy?'),
        ("published.scans", "published.scan", 'no data set "scan". Did you mean scans?'),
        ('encoder = "probe"', 'encoder = "prob"', "Did you mean probe?"),
        ('method = "upsample"', 'method = "upsampel"', 'balanced-probe on scans: There is no method "upsampel"'),
        ("epochs = 2", "epochs = 0", "--epochs cannot be 0"),
        ("epochs = 2", "seed = 2", "seed is set by unskew reproduce"),
        ("[0.9, 0.8]", "0.9", "one figure per metric"),
        ('"hospital"', '"site"', 'no column "site"'),
        ('method = "upsample"', "method = 1", 'no method "1"'),
        ('method = "upsample"', 'method = "group-dro", blind = true', "group-dro cannot run"),
        ('encoder = "probe"', 'encoder = "probe", pretrain = {{}}', "Keep one"),
        ("metrics =", 'against = "quantil"\nmetrics =', "Did you mean quantile?"),
        ("[both]", "[both", "cannot be read as TOML"),
    ],
)
def test_a_mistake_in_a_recipe_is_named_before_any_training(table, cli, tmp_path, old, new, said):
    done = cli("reproduce", own_recipe(tmp_path, table, old, new), "--out", tmp_path / "run")
    assert (done.exit_code, said in done.stderr, (tmp_path / "run").exists()) == (2, True, False), done.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [(["bridgin"], "Did you mean bridging?"), (["bridging", "--only", "waterbird"], "waterbirds?"), ([], "--list")],
)
def test_a_mistake_in_the_command_is_named(cli, words, said):
    done = cli("reproduce", *words)
    assert done.exit_code == 2 and said in done.stderr
