"""Selective mixup, or LISA (Yao et al. 2022)."""

import torch
from torch import Tensor, nn
from torch.utils.data import Sampler

from unskew.engine.devices import send
from unskew.engine.sources import Batch
from unskew.methods.base import Attributes, Method
from unskew.methods.registry import register_method
from unskew.sampling.resampling import UpsampleSampler
from unskew.selection.data import TrainingData

PARTNER_DRAWS = 32  # per row; a row stays unmixed if none of them suits it


@register_method
class LISA(Method):
    """Balance the groups, and mix pairs of rows that share either their label or their attributes, but not both."""

    needs = Attributes.TRAIN
    transforms_on_device = True

    def sampler(self, data: TrainingData, seed: int) -> Sampler[int]:
        return UpsampleSampler(data.groups, seed)

    def transform(self, batch: Batch, data: TrainingData, generator: torch.Generator) -> Batch:
        labels = torch.from_numpy(data.train.labels)[batch.index]
        attributes = torch.from_numpy(data.train.subgroup_ids)[batch.index]
        same, different = (labels, attributes) if torch.rand((), generator=generator) < 0.5 else (attributes, labels)
        partners = send(choose_partners(same, different, generator), batch.inputs.device)
        # The median of three uniform numbers follows Beta(2, 2).
        shares = send(torch.rand(len(labels), 3, generator=generator).median(dim=1).values, batch.inputs.device)
        targets = nn.functional.one_hot(batch.targets, len(data.train.classes)).float()
        targets = targets.lerp(targets[partners], shares[:, None])
        inputs = batch.inputs.lerp(batch.inputs[partners], shares.view(-1, *[1] * (batch.inputs.ndim - 1)))
        return batch._replace(inputs=inputs, targets=targets)


def choose_partners(same: Tensor, different: Tensor, generator: torch.Generator) -> Tensor:
    """Return for each row a random other row that agrees with it in `same` and not in `different`, or else itself."""
    drawn = torch.randint(len(same), (len(same), PARTNER_DRAWS), generator=generator)
    has_partner, first = ((same[drawn] == same[:, None]) & (different[drawn] != different[:, None])).max(dim=1)
    return drawn.gather(1, first[:, None])[:, 0].where(has_partner, torch.arange(len(same)))
