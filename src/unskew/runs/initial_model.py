"""From what the user gives as a model (a name, a run, a file of weights, a module or a function) to a model."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from unskew.data.dataset import Data
from unskew.engine.inputs import module_sample
from unskew.errors import UnskewError, quoted
from unskew.images.cache import stream, typical_size
from unskew.metrics.groups import Indices
from unskew.models.architecture import BUILT_IN, USUAL_SIZE
from unskew.models.encoder import Classifier
from unskew.models.initial import InitialModel, seeded
from unskew.models.lookup import ModelSource, find_model, pretrained_encoder, untrained_encoder
from unskew.models.own_weights import load_own
from unskew.models.user_module import Function, ModuleEncoder, from_module
from unskew.runs import layout
from unskew.runs.models import classifiers_of, model_of
from unskew.runs.reading import Run, held_run, is_run, is_users_own, open_run
from unskew.settings import WeightsSettings

DEFAULT_MODEL = "facebook/dinov2-small"
ORDER_CHECK_ROWS = 256  # the images from which the order of the outputs of --weights is inferred
AS_IS = "as-is"


def is_run_name(name: str) -> bool:
    folder = Path(name).expanduser()
    return name not in BUILT_IN and (is_run(folder) or (folder / layout.UNFINISHED).is_dir())


def given_model(model: object, data: Data, image_size: int | None) -> InitialModel:
    """Return a copy of a model in memory. One of the user's own is tried on the data, so that a mistake shows now."""
    if run := held_run(model):
        return _run_model(run, image_size)
    module = model if isinstance(model, nn.Module) else getattr(model, "predict_proba", model)
    if not callable(module) or isinstance(model, type):
        raise UnskewError(f"model must be a name, a run, an instance of nn.Module or a function, not {model!r}.")
    sample, size = module_sample(data, image_size)
    with torch.random.fork_rng(devices=[]):
        module = module if isinstance(module, nn.Module) else Function(module)
        return from_module(module, sample, data.classes, size, multi_label=data.is_multi_label)


def classifiers_for(model: object, data: Data, image_size: int | None = None) -> dict[str, Classifier]:
    """Return a run's classifiers by method, or the user's own under "as-is". They must fit the data's labels."""
    if not is_users_own(model):
        classifiers = classifiers_of(open_run(model))
    elif isinstance(model, Classifier):
        classifiers = {AS_IS: copy.deepcopy(model).eval()}
    elif original := (given := given_model(model, data, image_size)).original:
        classifiers = {AS_IS: original}
    else:
        raise UnskewError(
            f"{given.name} returns {given.encoder.width:,} values per row, and the labels have {len(data.classes)} "
            f"{'findings' if data.is_multi_label else 'classes'}: {quoted(data.classes)}. Give a model with one score "
            "for each, in that order, and data in which each occurs."
        )
    return check_fit(classifiers, data)


def check_fit(classifiers: dict[str, Classifier], data: Data) -> dict[str, Classifier]:
    """Return the classifiers, or raise an error if the data has labels that they do not predict."""
    classifier = next(iter(classifiers.values()))
    if data.classes and (classifier.multi_label != data.is_multi_label or set(data.classes) - set(classifier.classes)):
        raise UnskewError(
            f"The model predicts {'the findings ' * classifier.multi_label}{quoted(classifier.classes)}, and the data "
            f"has {'the findings' if data.is_multi_label else 'the labels'} {quoted(data.classes)}. Label it as the "
            "model's training data was."
        )
    return classifiers


def model_with_weights(
    name: str, settings: WeightsSettings, data: Data, rows: Indices, image_size: int | None, positive: str | None
) -> InitialModel:
    """Return the classifier of --weights. If the order of its outputs is in doubt, some of `rows` decide it."""
    assert settings.weights is not None
    if is_run_name(name):
        raise UnskewError(f"--model {name} is a run, which has its own weights. Leave --weights out.")
    if data.is_multi_label:
        raise UnskewError("--weights takes a single-label classifier. Audit the scores of a multi-label one instead.")
    architecture, _ = find_architecture(name, image_size, partial(typical_size, data.images))

    def sample() -> tuple[Tensor, list[str]]:
        chosen = np.sort(np.random.default_rng(0).permutation(rows)[:ORDER_CHECK_ROWS])
        [(_, images)] = stream(data.images.take(chosen), architecture.image_size, len(chosen))
        return torch.from_numpy(images), data.rows["label"].iloc[chosen].tolist()

    path = settings.weights.expanduser()
    original, encoder = load_own(architecture, path, data.classes, settings.weights_classes, positive, sample)
    return InitialModel(name, encoder, has_weights=True, original=original)


def _run_model(run: Run, image_size: int | None) -> InitialModel:
    model = model_of(run)
    encoder = model.encoder if isinstance(model, Classifier) else model
    if encoder.architecture.takes_vectors:
        raise UnskewError(f"--model {run.name} was trained on feature vectors, so it has no image encoder.")
    if isinstance(encoder, ModuleEncoder):
        return InitialModel(encoder.architecture.name, encoder, has_weights=True, has_seen_labels=True)
    encoder = encoder.at_size(image_size or encoder.image_size)
    name, is_tuned = str(run.folder or encoder.architecture.name), run.record.settings.get("fine_tune", False)
    return InitialModel(name, encoder, has_weights=True, has_seen_labels=is_tuned)


def named_model(name: str | None, image_size: int | None, seed: int, own_size: Callable[[], int]) -> InitialModel:
    """Return the encoder of this name, with its weights if it has any. `own_size` returns the size of the images."""
    name = name or DEFAULT_MODEL
    if is_run_name(name):
        return replace(_run_model(open_run(name), image_size), name=name)
    architecture, source = find_architecture(name, image_size, own_size)
    with seeded(seed):
        encoder = untrained_encoder(architecture) if source is None else pretrained_encoder(architecture, source)
    return InitialModel(name, encoder, has_weights=source is not None)


def find_architecture(name: str, image_size: int | None, own_size: Callable[[], int]) -> ModelSource:
    def size_for(kind: str, native: int | None) -> int:
        return image_size or native or max(4, min(BUILT_IN.get(kind, USUAL_SIZE), own_size()))

    return find_model(name, size_for)
