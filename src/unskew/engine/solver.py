"""Fitting linear heads to a tolerance by L-BFGS, several of them side by side.

Each head has its own history and step size, and stops when it has converged, so its result does not depend on the
others. torch's own L-BFGS would treat them as one problem, which is as slow as the weakest penalty.
"""

from collections.abc import Callable

import torch
from torch import Tensor

HISTORY = 6
# The gain that the next step must promise, relative to the objective. Under an L1 penalty it understates what is left.
TOLERANCE, SPARSE_TOLERANCE = 2e-4, 1e-5
MAX_STEPS = 300
SUFFICIENT_DECREASE = 1e-4

# Maps the heads × rows × classes logits of the unfinished heads, and their indices, to one loss for each.
Loss = Callable[[Tensor, tuple[int, ...]], Tensor]
History = list[tuple[Tensor, Tensor, Tensor]]  # steps, the changes in gradient, and the inverses of their products


def solve(inputs: Tensor, loss: Loss, start: Tensor, l2: Tensor, l1: Tensor | None = None) -> Tensor:
    """Minimise loss + l2/2·‖w − start‖² + l1·‖w‖₁ for each head, and return heads × classes × inputs.

    `inputs` is rows × inputs, and `start` is classes × inputs. The last input is 1, and its weight, the bias, has no
    penalty. `l2` and `l1` hold one value per head. Convergence is fastest if the inputs are uncorrelated.
    With `l1`, this is the orthant-wise variant of Andrew and Gao (2007).
    """
    is_penalised = torch.arange(inputs.shape[1], device=inputs.device) < inputs.shape[1] - 1
    is_sparse = l1 is not None
    squared = l2.to(inputs)[:, None, None] * is_penalised
    absolute = (0 * l2 if l1 is None else l1).to(inputs)[:, None, None] * is_penalised
    variances = torch.linalg.vector_norm(inputs, dim=0).square() / len(inputs)
    active = torch.arange(len(l2), device=inputs.device)

    def evaluate(weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each head's objective, the gradient of its smooth part, and an estimate of its Hessian's diagonal."""
        logits = (weights.flatten(0, 1) @ inputs.T).unflatten(0, weights.shape[:2]).requires_grad_()
        with torch.enable_grad():
            losses = loss(logits.mT, tuple(active.tolist()))
            [errors] = torch.autograd.grad(losses.sum(), logits)
        pull = squared * (weights - start)
        value = losses.detach().view(-1, 1, 1) + _dot(pull, weights - start) / 2
        if is_sparse:
            value += _dot(absolute, weights.abs())
        gradient = (errors.flatten(0, 1) @ inputs).view_as(weights) + pull
        curvature = errors.abs().sum(dim=(1, 2), keepdim=True) / (2 * len(start))
        return value, gradient, curvature * variances + squared + 1e-8

    weights = start.expand(len(l2), -1, -1)
    solved, history = weights.clone(), History()
    value, gradient, diagonal = evaluate(weights)
    size = torch.ones_like(value)
    for _ in range(MAX_STEPS):
        slope = _steepest_slope(gradient, weights, absolute) if is_sparse else gradient
        step = size * _direction(slope, diagonal, history)
        gain = -_dot(slope, step)
        if is_sparse:  # a weight may leave zero only downhill, and stops at zero before it changes its sign
            orthant = weights.sign().where(weights != 0, -slope.sign())
            step = step.where(((weights + step) * orthant > 0) | ~is_penalised, -weights)
        unfinished = (gain > (SPARSE_TOLERANCE if is_sparse else TOLERANCE) * value).flatten()
        if not unfinished.all():
            solved[active] = weights
            if not unfinished.any():
                return solved
            active, squared, absolute = active[unfinished], squared[unfinished], absolute[unfinished]
            weights, value, gradient, diagonal = (part[unfinished] for part in (weights, value, gradient, diagonal))
            size, step, gain = size[unfinished], step[unfinished], gain[unfinished]
            history = [(past[unfinished], change[unfinished], rho[unfinished]) for past, change, rho in history]

        new_value, new_gradient, new_diagonal = evaluate(weights + step)
        change = (new_gradient - gradient).nan_to_num(0, 0, 0)
        product = _dot(step, change)
        history = [*history, (step, change, (1 / product).where(product > 1e-12, 0))][-HISTORY:]
        is_accepted = new_value <= value - SUFFICIENT_DECREASE * gain
        size = torch.where(is_accepted, 1.0, size / 2)
        weights = (weights + step).where(is_accepted, weights)
        value = new_value.where(is_accepted, value)
        gradient = new_gradient.where(is_accepted, gradient)
        diagonal = new_diagonal.where(is_accepted, diagonal)
    solved[active] = weights
    return solved


def _direction(slope: Tensor, diagonal: Tensor, history: History) -> Tensor:
    """Return the quasi-Newton step, by the two-loop recursion."""
    direction, factors = -slope, []
    for step, change, rho in reversed(history):
        factors.append(rho * _dot(step, direction))
        direction.addcmul_(factors[-1], change, value=-1)
    direction /= diagonal
    if history:
        _, change, rho = history[-1]
        direction /= (rho * _dot(change, change / diagonal)).where(rho > 0, 1)
    for (step, change, rho), factor in zip(history, reversed(factors), strict=True):
        direction.addcmul_(factor - rho * _dot(change, direction), step)
    return direction


def _steepest_slope(gradient: Tensor, weights: Tensor, l1: Tensor) -> Tensor:
    """Return the subgradient of least norm, which is zero for a weight that the L1 penalty holds at zero."""
    return gradient + (l1 * weights.sign()).where(weights != 0, -gradient.clamp(-l1, l1))


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(dim=(1, 2), keepdim=True)
