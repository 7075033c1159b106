"""The models that a run holds: the recommended one, and the baseline of a comparison."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from unskew.errors import UnskewError
from unskew.models.encoder import Classifier, Encoder
from unskew.models.storage import describe_model, load_model, save_model
from unskew.models.user_module import ModuleEncoder, own_module
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import CompareRecord, MultiLabelRecord, PretrainRecord, SavedBaseline, TrainRecord


def model_files(models: Mapping[str, Classifier]) -> tuple[dict[str, Any], SavedBaseline | None]:
    """Return the files of a run's models, and the description of its baseline, which comes first if there is one.

    A baseline whose encoder equals the recommended model's is stored as its head alone.
    """
    method, baseline = next(iter(models.items()))
    recommended = [*models.values()][-1]
    files = {layout.MODEL: partial(_save, recommended)}
    if baseline is recommended:
        return files, None
    if baseline.encoder is recommended.encoder or baseline.encoder.fingerprint() == recommended.encoder.fingerprint():
        files[layout.BASELINE] = partial(_save, baseline.head)
        return files, SavedBaseline(method=method, calibration=baseline.calibration)
    files[layout.BASELINE] = partial(_save, baseline)
    return files, SavedBaseline(method=method, model=describe_model(baseline))


def _save(model: nn.Module, path: Path) -> None:
    """Write a model. The user's own module is written as its own class holds it, wherever that can hold it."""
    if isinstance(model, Classifier) and isinstance(model.encoder, ModuleEncoder) and model.encoder.classifies:
        with suppress(UnskewError):
            model = own_module(model)
    if isinstance(model, Classifier):
        save_model(model, path)
    else:
        state = model.state_dict()
        path.write_bytes(save({name: state[name].cpu().clone(memory_format=torch.contiguous_format) for name in state}))


def model_of(run: Run) -> Classifier | Encoder:
    """Return a run's saved model, as an object that the caller may change."""
    if run.models:
        return copy.deepcopy([*run.models.values()][-1])
    saved = getattr(run.record, "model", None)
    if saved is None:
        raise UnskewError(
            f"{run.name} is a run of {run.record.command}, with no model. Give one of train, compare or pretrain."
        )
    if saved.architecture.kind == "module":
        raise UnskewError(
            f"{run.name} holds weights for your own class {saved.architecture.name}, which only your code can build. "
            f'Load them with module.load_state_dict(safetensors.torch.load_file("{run.file(layout.MODEL)}")).'
        )
    return load_model(saved, run.file(layout.MODEL))


def module_of(run: Run) -> nn.Module:
    """Return a run's saved model, as an instance of the user's own class if it started from one."""
    model = model_of(run)
    return own_module(model) if isinstance(model, Classifier) and isinstance(model.encoder, ModuleEncoder) else model


def classifiers_of(run: Run) -> dict[str, Classifier]:
    """Return a run's classifiers by method, with the baseline first and the saved one last."""
    record = run.record
    if run.models and not isinstance(record, PretrainRecord):
        return cast(dict[str, Classifier], copy.deepcopy(dict(run.models)))
    if not isinstance(record, TrainRecord | CompareRecord | MultiLabelRecord) or record.model is None:
        raise UnskewError(
            f"{run.name} is a run of {record.command}, which has no classifier. Give a run of train or compare."
        )
    model, results = model_of(run), dict(record.results)
    assert isinstance(model, Classifier)
    baseline = {record.baseline.method: load_baseline(run, record.baseline, model)} if record.baseline else {}
    return baseline | {results.get("recommended") or results["method"]: model}


def load_baseline(run: Run, saved: SavedBaseline, recommended: Classifier) -> Classifier:
    """Return the baseline. If only its head was stored, it shares the encoder object of `recommended`."""
    path = run.file(layout.BASELINE)
    if saved.model:
        return cast(Classifier, load_model(saved.model, path))
    model = copy.deepcopy(recommended, {id(recommended.encoder): recommended.encoder})
    model.calibration = saved.calibration
    try:
        model.head.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise UnskewError(f"{path} is damaged, or belongs to another run: {str(error)[:300]}") from error
    return model
