"""Searching a model's predictions for slices on which it fails, for one label or for each finding."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.dataset import Data
from unskew.data.grouping import unit_ids
from unskew.diagnosis.describing import describe
from unskew.diagnosis.error_heatmap import error_heatmap
from unskew.diagnosis.examples import Pictures, distinct_images, outlined, units_first
from unskew.diagnosis.image_text import ImageTextModel
from unskew.diagnosis.measurements import MeasuredImages
from unskew.diagnosis.predicting import logits_by_label
from unskew.diagnosis.slices import FoundSlice, SearchData, confirming_half, find_slices
from unskew.diagnosis.vocabulary import Vocabulary
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.heads import Standardiser
from unskew.engine.inputs import source_of
from unskew.images.cache import Pixels, decode, typical_size
from unskew.io.properties import image_properties
from unskew.metrics.groups import Mask
from unskew.metrics.slices import Outcomes
from unskew.models.architecture import USUAL_SIZE
from unskew.models.encoder import Classifier, Encoder
from unskew.models.initial import seeded
from unskew.results import Example, SearchedRows, SlicePictures

NO_SLICE = "none"
PICTURES = 8  # of a confirmed slice; others get half as many


@dataclass(frozen=True)
class Examined:
    """A data set with a model's logits, of which only those of the `searched` rows are ever read.

    `encoder` gives the features that are searched. With `model`, those are its own, and it gives any missing logits.
    """

    data: Data
    classes: list[str]  # of the logits
    kind: SearchedRows
    searched: Mask
    encoder: Encoder
    model: Classifier | None = None
    logits: NDArray[np.float32] | None = None
    is_label_free: bool = False  # whether the encoder is the model's own, and never saw the labels of its training rows


@dataclass(frozen=True)
class Discovered:
    """The slices, with the confirmed ones first and then the worst first, and the rows that were searched for each."""

    slices: list[tuple[FoundSlice, SearchData]]
    fitting_rows: int
    confirming_rows: int
    errors: int  # the number of searched rows with any mistake
    pixels: Pixels | None

    def names(self, count: int) -> pd.Series:
        """Return the first slice that each of the `count` rows is in."""
        names = pd.Series([NO_SLICE] * count)
        for found, _ in reversed(self.slices):
            names[found.members] = found.result.id
        return names

    def pictures(self, pictures: Pictures) -> dict[str, SlicePictures]:
        """Keep typical, distinct images of each slice, and of the part of its class that is in no slice."""
        by_slice = {}
        for found, search in self.slices:
            in_any = np.any([other.members for other, of_other in self.slices if of_other is search], axis=0)
            rest = (search.rows.labels == found.region.label) & ~in_any
            typical = partial(_typical, pictures, found, search)
            by_slice[found.result.id] = SlicePictures(typical=typical(found.members), rest=typical(rest))
        return by_slice


def discover(
    examined: Examined, hardware: Hardware, seed: int, words: tuple[Vocabulary, ImageTextModel] | None = None
) -> Discovered:
    """Propose slices on half of the searched rows, and test them on the other half. `words` describes them."""
    data, model = examined.data, examined.model
    source = source_of(data, examined.encoder.architecture)
    with seeded(seed):  # a data set may augment its items
        features = extract_features(examined.encoder, source, hardware)
    logits = examined.logits
    if logits is None:
        assert model is not None
        logits = model.head(features).detach().numpy()
    pixels = measured = None
    if data.has_images:
        pixels = decode(data.images, examined.encoder.image_size or min(USUAL_SIZE, typical_size(data.images)))
        measured = MeasuredImages.of(image_properties(data.images), pixels)
    is_training = (data.rows["split"] == "train").to_numpy()
    reference = features[np.flatnonzero(is_training if model and is_training.any() else examined.searched)]
    standardised = Standardiser(reference, same_scale=data.has_images)(features)[:, :-1].numpy()
    units = unit_ids(data.rows["unit"])
    units = np.arange(len(data)) if units is None else units
    is_confirming = confirming_half(units, pd.factorize(data.rows["label"], sort=True)[0], examined.searched, seed)

    slices, is_wrong = [], np.zeros(len(data), dtype=bool)
    labels = logits_by_label(data, examined.classes, logits)
    for label_data, classes, label_logits in labels.values():
        is_known = (label_data.rows["split"] != "masked").to_numpy()
        targets = np.where(is_known, pd.Index(classes).get_indexer(pd.Index(label_data.rows["label"])), -1)
        rows = Outcomes(standardised, targets, label_logits, units, measured.values if measured else None)
        training = is_training & is_known if examined.is_label_free else None
        search = SearchData(label_data, classes, rows, examined.searched & is_known, training, measured)
        heatmap = None
        if model and pixels and not data.is_multi_label:  # a heatmap for each finding would take minutes
            heatmap = error_heatmap(model, source, rows, search.searched & ~is_confirming, hardware)
        found = find_slices(search, is_confirming & is_known, heatmap, searches=len(labels))
        for described, texts in zip(
            found, describe(search, found, *words, seed) if words else repeat([]), strict=False
        ):
            slices.append((replace(described, result=described.result.model_copy(update={"words": texts})), search))
        is_wrong |= rows.wrong & search.searched

    slices.sort(key=lambda pair: (not pair[0].result.confirmed, pair[0].result.accuracy))
    named = [
        (replace(found, result=found.result.model_copy(update={"id": f"slice-{rank}"})), search)
        for rank, (found, search) in enumerate(slices, start=1)
    ]
    confirming = int(is_confirming.sum())
    return Discovered(named, int(examined.searched.sum()) - confirming, confirming, int(is_wrong.sum()), pixels)


def _typical(pictures: Pictures, found: FoundSlice, search: SearchData, selected: Mask) -> list[Example]:
    rows, box = search.rows, found.result.rule and found.result.rule.box
    candidates = np.flatnonzero(selected & search.searched)
    ranks = pd.Series(found.region.signed_distance(rows)[candidates]).rank().to_numpy()
    from_median = np.abs(ranks - (len(candidates) + 1) / 2)
    ordered = units_first(candidates[np.argsort(from_median, kind="stable")], rows.units)
    count = PICTURES if found.result.confirmed else PICTURES // 2
    return [
        Example(
            file=pictures.add(f"{found.result.id}-{row}.jpg", outlined(image, box) if box else image),
            path=search.dataset.rows["path"].iloc[row],
            label=found.result.label,
            attributes={},
            prediction=search.classes[rows.predictions[row]],
            value=rows.confidence[row],
        )
        for row, image in distinct_images(search.dataset.images, ordered.tolist(), count).items()
    ]
