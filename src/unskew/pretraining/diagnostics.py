"""The data for pretraining's plots. This is the only part of pretraining that reads labels."""

import numpy as np
import torch
from numpy.typing import NDArray

from unskew.data.dataset import Data
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, evaluate
from unskew.feedback import warn
from unskew.images.cache import Pixels
from unskew.metrics.concordance import RankedScores
from unskew.metrics.groups import Groups
from unskew.metrics.independence import aligned_rows
from unskew.models.encoder import Encoder
from unskew.results import SpeedCurve

SPECTRUM_ROWS = 50_000
COLLAPSED = 1e-3  # the features' standard deviation, relative to their norm


def speed_curves(train: Data, speeds: NDArray[np.float32]) -> tuple[list[SpeedCurve], float | None]:
    """Return mean speeds by epoch (Zhu et al., Figure 1), and the AUROC of a low speed for bias-conflicting rows.

    `speeds` is epochs × rows.
    """
    labels = train.rows["label"].to_numpy()
    labelled = np.flatnonzero(labels != "")
    known = train.take(labelled)
    aligned = aligned_rows(Groups.of(known.rows["label"], known.attributes, known.classes)) if len(known) else None

    def curve(rows: np.ndarray, label: str | None, kind: bool | None) -> SpeedCurve:
        return SpeedCurve(label=label, aligned=kind, n=len(rows), speeds=speeds[:, rows].mean(axis=1).tolist())

    curves = [curve(np.arange(len(train)), None, None)]
    kinds = {None: labelled} if aligned is None else {True: labelled[aligned], False: labelled[~aligned]}
    for kind, rows in kinds.items():
        curves += [] if kind is None else [curve(rows, None, kind)]
        curves += [curve(rows[labels[rows] == label], label, kind) for label in sorted(set(labels[rows]))]
    if aligned is None:
        return curves, None
    return curves, RankedScores(-speeds[-1, labelled].astype(float), None).auroc(~aligned)[0]


def spectrum(encoder: Encoder, pixels: Pixels, hardware: Hardware) -> list[float]:
    """Return the features' singular values divided by the largest (appendix C.2), and warn if they collapsed."""
    rows = torch.linspace(0, len(pixels) - 1, min(len(pixels), SPECTRUM_ROWS)).round().long()
    features = evaluate(encoder, CachedImages(pixels), rows, hardware).nan_to_num_()
    if features.std(dim=0).norm() <= COLLAPSED * features.mean(dim=0).norm():
        warn(
            "The encoder has collapsed: it gives all images nearly the same features. Check that the images differ, "
            "then lower --learning-rate or --weight-decay, or train for more --epochs."
        )
    gram = sum(part.double().T @ part.double() for part in features.split(4096))
    values = torch.linalg.eigvalsh(gram).flip(0).clamp(min=0).sqrt()[: len(rows)]
    return (values / values[0].clamp(min=1e-30)).tolist()
