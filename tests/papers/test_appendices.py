"""Each recipe's paper scale, held to the appendix of its paper."""

from pathlib import Path

import pytest

from unskew.methods.registry import get_method
from unskew.papers.cells import cells_of
from unskew.papers.departures import departures
from unskew.papers.recipe import STEP_SETTINGS, RecipeFile
from unskew.selection.grids import FINE_TUNING

BRIDGING = {
    "colored-mnist": ("mlp", 50, 128, {(rate, decay) for rate in (1e-2, 1e-3) for decay in (1e-3, 1e-2, 1e-1)}),
    "waterbirds": ("resnet50.tv_in1k", 300, 64, {(1e-3, 1e-4), (1e-4, 1e-1), (1e-5, 1)}),
    "celeba-cut": ("resnet50.tv_in1k", 50, 128, {(1e-4, 1e-4), (1e-4, 1e-2), (1e-5, 1e-1)}),
}
TRIALS_A_PAIR = {"erm": 1, "upsample": 1, "downsample": 1, "margin-scaling": 6, "group-dro": 5}
TRIALS_A_PAIR |= {"margin-scaling+upsample": 6, "group-dro+upsample": 5}
# epochs, batch size, warm-up, epochs between renewals, views
LA_SSL = {
    "corrupted-cifar10": (1000, 1024, 50, 20, "cifar10"),
    "celeba": (100, 512, 10, 2, "celeba"),
    "mimic-cxr": (100, 512, 10, 2, "mimic-cxr"),
}


def first_steps(name):
    cells = cells_of(RecipeFile.find(name).at("paper"), [0], Path())
    return [STEP_SETTINGS[cell.steps[0].command].parse(cell.steps[0].options) for cell in cells]


def test_bridging_has_appendix_bs_trials_epochs_batches_and_grids():
    runs = first_steps("bridging")
    assert {(run.data, run.method) for run in runs} == {(data, name) for data in BRIDGING for name in TRIALS_A_PAIR}
    for run in runs:
        grid = FINE_TUNING.with_settings(run, 5000)
        trials = grid.trials(get_method(run.method).grid)
        assert (run.model, grid.config.epochs, grid.config.batch_size, {trial.pair() for trial in trials}) == BRIDGING[
            run.data
        ]
        assert len(trials) == TRIALS_A_PAIR[run.method] * len(grid.pairs)
        assert (run.fine_tune, run.validate_every, grid.config.schedule) == (run.model != "mlp", 1, "constant")
        assert grid.user_values["margin_scale"] == [0.01, 0.05, 0.1, 0.25, 0.5, 0.75]
        assert grid.user_values["adjustment"] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "count"), [("la-ssl-cifar10", 11), ("la-ssl-subgroups", 4), ("la-ssl-sensitivity", 6)]
)
def test_la_ssl_has_appendix_b2s_settings(name, count):
    runs = first_steps(name)
    assert len(runs) == count
    for run in runs:
        assert (run.epochs, run.batch_size, run.warmup_epochs, run.update_every, run.views) == LA_SSL[run.data]
        assert (run.model, run.projection_size, run.temperature) == ("resnet50", 512, 0.5)
        assert (run.learning_rate, run.weight_decay, run.learning_rate_warmup) == (0.5, 1e-4, run.warmup_epochs)
        assert (run.floor, run.draws, run.measure, run.limit, run.pretrained) == (
            0,
            "independent",
            "exact",
            None,
            False,
        )
        if name != "la-ssl-sensitivity":
            assert (run.steepness, run.quantile) == (10, 0.01 if run.data == "corrupted-cifar10" else 0.1)


def test_cifar_has_the_four_correlations_and_the_three_epsilons():
    runs = first_steps("la-ssl-cifar10")
    assert [run.aligned for run in runs if run.sampler == "learning-speed"] == [0.95, 0.98, 0.99, 0.995]
    assert [(run.aligned, run.epsilon) for run in runs if run.objective == "ifm"] == [
        (0.95, e) for e in (0.05, 0.1, 0.2)
    ]


def test_every_difference_of_a_smaller_scale_is_a_departure():
    file = RecipeFile.find("bridging")
    assert departures(file.at("paper"), file.at("paper")) == []
    said = "\n".join(departures(file.at("cpu"), file.at("paper")))
    assert "On waterbirds, train --epochs is 20 (at paper scale, 300)." in said
    [pairs] = [line for line in said.splitlines() if "--pair is 1e-2,1e-3 (" in line]
    assert "group-dro" in pairs and "downsample" not in pairs
    assert "celeba-cut is not run" in said and "downsample: an added run" in said
