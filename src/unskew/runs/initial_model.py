"""From the name that `--model` gives, which may be an earlier run, to the model that training starts from."""

from collections.abc import Callable
from pathlib import Path

from unskew.errors import UnskewError
from unskew.models.architecture import USUAL_SIZE
from unskew.models.encoder import Classifier, Encoder
from unskew.models.initial import InitialModel, seeded
from unskew.models.lookup import ModelSource, find_model, pretrained_encoder, untrained_encoder
from unskew.models.storage import load_model
from unskew.runs import layout
from unskew.runs.reading import Run, is_run, open_run
from unskew.runs.record import MultiLabelRecord, PretrainRecord, SupervisedRecord

DEFAULT_MODEL = "facebook/dinov2-small"
MAX_DEFAULT_SIZES = {"mlp": 32, "small-cnn": 64}  # smaller images keep their own size


def model_of(run: Run) -> Classifier | Encoder:
    if not isinstance(run.record, SupervisedRecord | PretrainRecord | MultiLabelRecord) or run.record.model is None:
        raise UnskewError(
            f"{run.folder} is a run of {run.record.command}, with no model. Give one of train, compare or pretrain."
        )
    return load_model(run.record.model, run.file(layout.MODEL))


def is_run_name(name: str) -> bool:
    folder = Path(name).expanduser()
    return name not in MAX_DEFAULT_SIZES and (is_run(folder) or (folder / layout.UNFINISHED).is_dir())


def named_model(name: str | None, image_size: int | None, seed: int, own_size: Callable[[], int]) -> InitialModel:
    """Return the encoder of this name, with its weights if it has any. `own_size` returns the size of the images."""
    name = name or DEFAULT_MODEL
    if is_run_name(name):
        model = model_of(run := open_run(name))
        encoder = model.encoder if isinstance(model, Classifier) else model
        if encoder.architecture.features:
            raise UnskewError(f"--model {name} was trained on feature vectors, so it has no image encoder.")
        encoder = encoder.at_size(image_size or encoder.image_size)
        return InitialModel(
            name, encoder, has_weights=True, has_seen_labels=run.record.settings.get("fine_tune", False)
        )
    architecture, source = find_architecture(name, image_size, own_size)
    with seeded(seed):
        encoder = untrained_encoder(architecture) if source is None else pretrained_encoder(architecture, source)
    return InitialModel(name, encoder, has_weights=source is not None)


def find_architecture(name: str, image_size: int | None, own_size: Callable[[], int]) -> ModelSource:
    def size_for(kind: str, native: int | None) -> int:
        return image_size or native or max(4, min(MAX_DEFAULT_SIZES.get(kind, USUAL_SIZE), own_size()))

    return find_model(name, size_for)
