import pytest
import torch
from sklearn.linear_model import LogisticRegression

from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner, Standardiser
from unskew.engine.settings import HardwareSettings
from unskew.engine.solver import solve
from unskew.models.architecture import Architecture
from unskew.models.encoder import Encoder
from unskew.objectives.cross_entropy import row_losses
from unskew.sampling.base import UniformSampler

CPU = Hardware.start(HardwareSettings(device="cpu"))


@pytest.fixture(scope="module")
def rows():
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(200, 6, generator=generator) * torch.arange(1, 7) + 3
    return features, (features[:, 0] + features[:, 2] / 3 + torch.randn(200, generator=generator) > 4.5).long()


def difference(head):
    return (head[1] - head[0]).tolist()


def of_sklearn(model):
    return [*model.coef_[0], *model.intercept_]


def summed_loss(labels, weights=1):
    return lambda logits, heads: (row_losses(logits, labels) * weights).sum(dim=1)


@pytest.mark.parametrize("weights", [torch.ones(200), torch.arange(200) % 4 / 2], ids=["equal", "weighted"])
def test_l2_regression_is_scikit_learns_for_each_c(rows, weights):
    features, labels, inverse_penalties = Standardiser(rows[0])(rows[0]), rows[1], (10, 1, 0.01)
    # Two rows of weights ±w/2 have half the squared length of w.
    heads = solve(features, summed_loss(labels, weights), torch.zeros(2, 7), l2=2 / torch.tensor(inverse_penalties))
    for head, c in zip(heads, inverse_penalties, strict=True):
        peer = LogisticRegression(C=c, tol=1e-8).fit(features[:, :-1].double(), labels, sample_weight=weights)
        assert difference(head) == pytest.approx(of_sklearn(peer), abs=0.025)


def test_l1_regression_is_scikit_learns_for_each_c(rows):
    features, labels = Standardiser(rows[0])(rows[0]), rows[1]
    heads = solve(features, summed_loss(labels), torch.zeros(2, 7), l2=torch.zeros(2), l1=1 / torch.tensor([1, 0.05]))
    for head, c in zip(heads, (1, 0.05), strict=True):
        peer = LogisticRegression(C=c, l1_ratio=1, solver="saga", tol=1e-8, max_iter=10_000)
        if peer.get_params().get("penalty") == "l2":  # before scikit-learn 1.8, `l1_ratio` alone is ignored
            peer.set_params(penalty="elasticnet")
        peer.fit(features[:, :-1].double(), labels)
        assert difference(head) == pytest.approx(of_sklearn(peer), abs=0.025)
        assert [weight == 0 for weight in difference(head)] == [weight == 0 for weight in of_sklearn(peer)]


def test_a_solved_head_does_not_depend_on_the_heads_beside_it(rows):
    features, loss = Standardiser(rows[0])(rows[0]), summed_loss(rows[1])
    together = solve(features, loss, torch.zeros(2, 7), l2=torch.tensor([1e-3, 2, 1e3]))
    [alone] = solve(features, loss, torch.zeros(2, 7), l2=torch.tensor([2.0]))
    torch.testing.assert_close(together[1], alone)


def test_a_strong_anchor_holds_the_weights_at_their_start(rows):
    features, start = Standardiser(rows[0])(rows[0]), torch.ones(2, 7)
    heads = solve(features, summed_loss(rows[1], 1 / 200), start, l2=torch.tensor([1e4, 1e-3]))
    held, free = (heads - start)[..., :-1].abs().amax(dim=(1, 2))
    assert held < 1e-3 < 0.5 < free


def test_a_folded_head_gives_the_same_logits_on_plain_features(rows):
    standardise, head = Standardiser(rows[0]), torch.arange(14.0).view(2, 7)
    folded = standardise.for_raw(head)
    assert torch.allclose(rows[0] @ folded[:, :-1].T + folded[:, -1], standardise(rows[0]) @ head.T, atol=1e-4)
    assert torch.allclose(standardise.for_standardised(folded), head, atol=1e-4)


def standardised_head(learner, model, trial):
    return learner.standardise.for_standardised(learner.weights(model, trial)["head"])


def test_heads_side_by_side_minimise_the_mean_loss_with_their_own_decay(rows):
    features, labels = rows
    encoder = Encoder(Architecture(kind="mlp", name="mlp", image_size=4))
    learner = HeadLearner(encoder, features, torch.arange(200), ["a", "b"], 200, CPU)
    model, optimizer = learner.create([(None, decay) for decay in (0.1, 3)], CPU)
    for epoch in range(600):
        batch = UniformSampler(200).draw(epoch)
        optimizer.zero_grad()
        sum(
            torch.nn.functional.cross_entropy(logits, labels[batch]) for logits in model(learner.source[batch])
        ).backward()
        optimizer.step()
    for trial, decay in enumerate((0.1, 3)):
        # Two rows of weights ±w/2 have half the squared length of w.
        peer = LogisticRegression(C=2 / (200 * decay), tol=1e-8).fit(
            learner.standardise(features)[:, :-1].double(), labels
        )
        assert difference(standardised_head(learner, model, trial)) == pytest.approx(of_sklearn(peer), abs=2e-3)


def test_heads_learn_a_faint_axis_beside_a_loud_one():
    """Twenty features follow one loud cause, and the label is in the small difference between two of them."""
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(512, 1, generator=generator) + 0.02 * torch.randn(512, 20, generator=generator)
    labels = (features[:, 0] > features[:, 1]).long()
    encoder = Encoder(Architecture(kind="mlp", name="mlp", image_size=4))
    learner = HeadLearner(encoder, features, torch.arange(512), ["a", "b"], 512, CPU)
    model, optimizer = learner.create([(None, 1e-5)], CPU)
    for _ in range(150):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(learner.source)[0], labels).backward()
        optimizer.step()
    peer = LogisticRegression(C=2 / (512 * 1e-5), tol=1e-10, max_iter=5000)
    peer.fit(learner.standardise(features)[:, :-1].double(), labels)
    assert difference(standardised_head(learner, model, 0)) == pytest.approx(of_sklearn(peer), rel=0.05, abs=1)
