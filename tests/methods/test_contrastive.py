import numpy as np
import pytest
import torch

from unskew.engine import trainer
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.images.cache import decode
from unskew.images.sources import ImageArray
from unskew.models.initial import seeded
from unskew.models.lookup import find_model, untrained_encoder
from unskew.pretraining.settings import ContrastiveSettings
from unskew.pretraining.task import ContrastiveTask, contrastive_defaults

ROWS = 48
# No floor and a low quantile, so that most rows are never drawn after the warm-up.
NARROW = {"floor": 0, "quantile": 0.1, "steepness": 1000, "warmup_epochs": 1, "update_every": 100}


def task_for(values=None, **options):
    images = np.random.default_rng(0).integers(0, 256, (ROWS, 8, 8, 3), dtype=np.uint8)
    pixels = decode(ImageArray("contrastive-noise", lambda: images, np.arange(ROWS)), 8)
    settings = ContrastiveSettings.parse({"views": "celeba", "epochs": 3} | options)
    settings = settings.model_copy(update=contrastive_defaults(settings, ROWS))
    hardware = Hardware.start(HardwareSettings.parse({"device": "cpu", "precision": "32"}))
    with seeded(0):
        encoder = untrained_encoder(find_model("small-cnn", lambda kind, native: 8)[0])
        return ContrastiveTask(encoder, pixels, settings, hardware, 0, values)


@pytest.fixture
def trained():
    def train(**options):
        task = task_for(**options)
        trainer.train(task)
        return task

    return train


def same_weights(first, second):
    pairs = zip(first.model.state_dict().values(), second.model.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize("epochs", [2, 3, 30, 1000])
def test_the_default_schedule_leaves_most_of_any_run_to_the_sampler(epochs):
    filled = contrastive_defaults(ContrastiveSettings.parse({"epochs": epochs}), 10_000)
    assert 1 <= filled["warmup_epochs"] <= epochs / 2
    assert 1 <= filled["update_every"] <= epochs / 2
    assert filled["learning_rate_warmup"] == pytest.approx(epochs / 10)


def test_few_images_get_a_smaller_batch_and_a_lower_rate():
    few, many = (contrastive_defaults(ContrastiveSettings.parse({}), rows) for rows in (600, 100_000))
    assert (few["batch_size"], many["batch_size"]) == (37, 256)
    assert few["learning_rate"] < many["learning_rate"]


def test_what_the_user_gives_is_not_filled_in():
    given = {"batch_size": 8, "learning_rate": 0.1, "learning_rate_warmup": 0, "warmup_epochs": 0}
    assert not contrastive_defaults(ContrastiveSettings.parse(given), 1000).keys() & given.keys()


def test_both_views_of_every_draw_differ_even_for_one_image():
    with seeded(0):
        assert len(task_for().views(torch.zeros(8, dtype=torch.int64)).unique(dim=0)) == 16


def test_an_image_drawn_twice_is_not_its_own_negative():
    outputs = torch.tensor([[1.0, 0], [1, 0], [0, 1]]).expand(2, -1, -1)
    assert float(task_for().loss(lambda views: outputs, torch.tensor([5, 5, 9]))) == pytest.approx(0.3039, abs=1e-4)


@pytest.mark.parametrize(("objective", "loss"), [("nt-xent", 0.239545), ("ifm", 0.289361)])
def test_the_objective_is_the_one_named(objective, loss):
    outputs = torch.eye(2).expand(2, -1, -1)
    assert float(task_for(objective=objective).loss(lambda views: outputs, torch.arange(2))) == pytest.approx(
        loss, abs=1e-6
    )


def test_the_samplers_part_only_after_the_warm_up(trained):
    uniform = trained(sampler="uniform")
    assert same_weights(uniform, trained(floor=1))
    weighted = trained(warmup_epochs=2)
    assert weighted.history[:2] == uniform.history[:2]
    assert weighted.history[2]["effective_size"] < uniform.history[2]["effective_size"] == 1
    assert not same_weights(uniform, weighted)


def test_measuring_with_fresh_views_leaves_training_as_it_was(trained):
    assert same_weights(trained(sampler="uniform", measure="exact"), trained(sampler="uniform", measure="reuse"))


@pytest.mark.parametrize(
    ("options", "measured_in"),
    [
        ({"measure": "exact"}, [1, 2, 3]),
        ({"measure": "exact", "measure_every": 2}, [2]),
        ({"measure": "reuse", "measure_every": 3}, [3]),
    ],
)
def test_rows_that_are_never_drawn_are_still_measured(trained, options, measured_in):
    task = trained(epochs=4, **NARROW, **options)
    undrawn = torch.stack(task.speeds)[:, task.probabilities == 0]
    assert undrawn.shape[1] > ROWS / 2
    assert (undrawn.diff(dim=0) != 0).tolist() == [[epoch in measured_in] * undrawn.shape[1] for epoch in (1, 2, 3)]


@pytest.mark.parametrize(
    "options", [{"draws": "independent"}, {"sampler": "conditional", "values": torch.tensor([0] * 40 + [2] * 8)}]
)
def test_rows_that_the_first_epoch_misses_do_not_look_faster_for_it(trained, options):
    task = trained(epochs=1, similarity="cosine", **options)
    drawn = torch.isin(torch.arange(ROWS), task.sampler.draw(0))
    assert 10 < drawn.sum() < ROWS - 10
    assert task.speeds[0][~drawn].mean() == pytest.approx(task.speeds[0][drawn].mean(), abs=0.25)
    assert task.model.projector[1].num_batches_tracked == len(task.sampler.batches(0, task.config.batch_size))


def test_a_speed_is_the_exponential_of_the_plain_cosine(trained):
    cosine, exponential = (trained(epochs=1, similarity=kind, temperature=0.25) for kind in ("cosine", "exp"))
    torch.testing.assert_close(exponential.speeds[0], (cosine.speeds[0] / 0.25).exp())


def test_conditional_sampling_gives_each_value_the_same_chance(trained):
    values = torch.tensor([0] * 40 + [2] * 8)
    task = trained(sampler="conditional", values=values, epochs=1)
    assert task.probabilities.tolist() == pytest.approx([1 / 80] * 40 + [1 / 16] * 8)
    assert task.speeds[0].isfinite().all()


def test_divergence_names_the_learning_rate(trained):
    with pytest.raises(UnskewError, match=r"diverged.*--learning-rate below 1e\+30"):
        trained(learning_rate=1e30)
