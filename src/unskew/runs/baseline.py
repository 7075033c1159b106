"""The baseline model that a comparison stores beside its recommended one."""

import copy
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from unskew.errors import UnskewError
from unskew.models.encoder import Classifier
from unskew.models.storage import describe_model, load_model, save_model
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import SavedBaseline


def save_baseline(folder: Path, method: str, baseline: Classifier, recommended: Classifier) -> SavedBaseline:
    """Write the baseline's weights: only its head, if its encoder equals the recommended model's."""
    if (
        baseline.encoder is not recommended.encoder
        and baseline.encoder.fingerprint() != recommended.encoder.fingerprint()
    ):
        save_model(baseline, folder / layout.BASELINE)
        return SavedBaseline(method=method, model=describe_model(baseline))
    head = {
        name: value.cpu().clone(memory_format=torch.contiguous_format)
        for name, value in baseline.head.state_dict().items()
    }
    (folder / layout.BASELINE).write_bytes(save(head))
    return SavedBaseline(method=method, calibration=baseline.calibration)


def load_baseline(run: Run, saved: SavedBaseline, recommended: Classifier) -> Classifier:
    """Return the baseline. If only its head was stored, it shares the encoder object of `recommended`."""
    path = run.file(layout.BASELINE)
    if saved.model:
        model = load_model(saved.model, path)
        assert isinstance(model, Classifier)
        return model
    model = copy.deepcopy(recommended, {id(recommended.encoder): recommended.encoder})
    model.calibration = saved.calibration
    try:
        model.head.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise UnskewError(f"{path} is damaged, or belongs to another run: {str(error)[:300]}") from error
    return model
