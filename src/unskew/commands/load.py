"""`unskew.load`."""

from unskew.commands.options import RunArgument
from unskew.models.encoder import Classifier, Encoder
from unskew.runs.models import model_of
from unskew.runs.reading import open_run


def load(run: RunArgument) -> Classifier | Encoder:
    """Return a run's model, on the CPU and in evaluation mode. This needs no network.

    Args:
        run: A run folder, the result of `train`, `compare` or `pretrain`, or a fitted estimator.

    Returns:
        An `nn.Module` that takes N×3×H×W float RGB images in [0, 1] at any size, or N×D vectors if the run used
        `features`. It returns one logit for each of its `classes`, or features after `pretrain`. After a
        multi-label run, the classes are findings, and the sigmoid of each logit is that finding's probability.

    Example:
        >>> model = unskew.load("runs/scans")
        >>> model.classes, model(torch.rand(5, 3, 64, 64)).shape
        (['healthy', 'sick'], torch.Size([5, 2]))
    """
    return model_of(open_run(run))
