"""Where a model looks in a few images of the two classes that it confuses most. `discover` favours those regions."""

import numpy as np
import torch

from unskew.diagnosis.examples import units_first
from unskew.diagnosis.heatmaps import heatmaps
from unskew.engine.hardware import Hardware
from unskew.engine.sources import Source, load_inputs
from unskew.feedback import track
from unskew.metrics.groups import Mask
from unskew.metrics.intervals import Floats
from unskew.metrics.slices import MIN_ERRORS, Outcomes
from unskew.models.encoder import Classifier

IMAGES = 4  # of each class. Each costs about 23 forward passes


def error_heatmap(
    model: Classifier, source: Source, rows: Outcomes, fitting: Mask, hardware: Hardware
) -> Floats | None:
    """Return the mean evidence for the model's most confident predictions of those classes, or None if there is none.

    Correct rows count too, because an error may be caused by a mark that is absent, which no heatmap can show.
    """
    errors = fitting & rows.wrong
    if errors.sum() < MIN_ERRORS:
        return None
    pairs, counts = np.unique(np.c_[rows.labels, rows.predictions][errors], axis=0, return_counts=True)
    order = np.flatnonzero(fitting)[np.argsort(-rows.confidence[fitting], kind="stable")]
    sides = [order[rows.predictions[order] == label] for label in pairs[counts.argmax()]]
    sample = np.concatenate([units_first(side, rows.units)[:IMAGES] for side in sides])
    images = load_inputs(source, torch.from_numpy(sample), hardware).contiguous()
    model, random, maps = model.to(hardware.device).eval(), np.random.default_rng(0), []
    with track(f"Drawing heatmaps of {len(images)} images", len(images)) as advance:
        for batch in images.split(IMAGES):
            maps.append(heatmaps([model], batch, random=random)[0][0])
            advance(len(batch))
    model.cpu()
    mean = torch.cat(maps).double().mean(dim=0).clamp(min=0).numpy()
    return mean if np.isfinite(mean).all() and mean.any() else None
