"""Turn the value of `--model` into an encoder."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from unskew.errors import UnskewError
from unskew.feedback import warn
from unskew.models import hub
from unskew.models.architecture import BUILT_IN, USUAL_SIZE, Architecture
from unskew.models.deferred import DeferredBackbone, load_backbone, remembered
from unskew.models.encoder import Encoder

LARGEST_NATIVE_SIZE = 384  # a model trained on larger images defaults to the usual size, which is much faster
FOREGROUND_PARTS = {"locator": ("facebook/dinov2-with-registers-small", 224), "reader": ("facebook/dinov2-base", 336)}

# Chooses the image size, given the model's kind and the size that it was trained at (None if it is untrained).
SizeRule = Callable[[str, int | None], int]


class ModelSource(NamedTuple):
    architecture: Architecture
    source: str | None  # where its library finds the weights, or None if it has none


def find_model(name: str, size_for: SizeRule) -> ModelSource:
    """Look up a built-in model, a timm name, a Hugging Face id or a local folder, without fetching weights."""
    if name in BUILT_IN:
        fields = {"kind": name, "name": name, "image_size": size_for(name, None)}
        return ModelSource(Architecture.model_validate(fields), None)

    path = Path(name).expanduser()
    if path.is_file():
        raise UnskewError(
            f"--model {name} is a file. Name its architecture with --model, and give the file to --weights."
        )
    local = (path / "config.json").is_file()
    if not local and (path.is_dir() or path.is_absolute() or name.startswith(".") or name.count("/") > 1):
        raise UnskewError(
            f"--model {name} is not a run or a model's folder: there is no run.json or config.json there."
        )
    name = str(path) if local else name.removeprefix("hf-hub:")
    config = None
    if local or "/" in name:
        with _loading(name):
            folder = path if local else hub.config_folder(name)
            config = json.loads((folder / "config.json").read_bytes())
    if config is not None and "architecture" not in config:
        with _loading(name):
            native = _describe_transformer(name, folder)
        size = size_for("transformers", _default_size(native.image_size))
        return ModelSource(native.model_copy(update={"image_size": size}), name)

    from unskew.models import timm_backbones

    source: str | None = f"local-dir:{name}" if local else f"hf-hub:{name}"
    if config is None:
        config = timm_backbones.registered(name)
        source = name if any(config["pretrained_cfg"].get(key) for key in ("url", "file", "hf_hub_id")) else None
    size = size_for("timm", _default_size(timm_backbones.native_size(config)))
    return ModelSource(timm_backbones.describe(config, size), source)


def pretrained_encoder(architecture: Architecture, source: str) -> Encoder:
    """Return the encoder with the weights at `source`. The hub is contacted only if the cache lacks them."""
    with suppress(Exception):  # the source is not a repository, or its cached copy is incomplete
        repository = source.removeprefix("hf-hub:")
        if not Path(repository).is_dir() and (config := hub.cached_file(repository, "config.json")):
            return _load(architecture, f"{'local-dir:' if architecture.kind == 'timm' else ''}{config.parent}")
    with _loading(source):
        return _load(architecture, source)


def foreground_encoder(*, download: bool = True) -> Encoder:
    """Return the pretrained encoder that gives the features of the whole image and of its foreground.

    Without `download`, a network that the cache lacks gets random weights, which is enough to time it.
    """
    from unskew.models.foreground import Foreground

    parts: dict[str, Any] = {}
    for role, (name, size) in FOREGROUND_PARTS.items():
        if not (download or Path(name).is_dir() or hub.cached_file(name, "config.json") or hub.is_reachable(name)):
            raise UnskewError(f"--effort best needs {name}, which is not in the cache. Check the network.")
        architecture = find_model(name, lambda *_: size).architecture  # noqa: B023
        has_weights = download or Path(name).is_dir() or hub.cached_file(name, "model.safetensors")
        parts[role] = (pretrained_encoder(architecture, name) if has_weights else Encoder(architecture)).backbone
    architectures = {role: backbone.architecture for role, backbone in parts.items()}
    fields = {"kind": "foreground", "name": "DINOv2 with foreground", "config": {}, "parts": architectures}
    return Encoder(architectures["reader"].model_copy(update=fields), Foreground(**parts))


def untrained_encoder(architecture: Architecture) -> Encoder:
    """Return the encoder with random weights. A ResNet for small images gets a smaller first convolution."""
    if architecture.kind == "timm":
        from unskew.models import timm_backbones

        architecture = architecture.model_copy(update={"small_stem": timm_backbones.takes_small_stem(architecture)})
    return Encoder(architecture)


def _load(architecture: Architecture, source: str) -> Encoder:
    if architecture.kind == "timm":
        from unskew.models import timm_backbones

        return Encoder(architecture, timm_backbones.build(architecture, source))
    path = Path(source, "model.safetensors")
    deferred = DeferredBackbone.if_possible(architecture, path) if path.is_file() else None
    backbone = deferred or load_backbone(architecture, source)
    return Encoder(backbone.architecture, backbone)


def _describe_transformer(name: str, folder: Path) -> Architecture:
    def describe() -> dict[str, Any]:
        from unskew.models import transformers_backbones

        return transformers_backbones.describe(name, folder, processor_folder).model_dump()

    processor_folder = hub.processor_folder(name, folder)
    files = [folder / "config.json", *((processor_folder or folder) / file for file in hub.PROCESSOR_FILES)]
    contents = [file.read_bytes() if file.is_file() else None for file in files]
    architecture = Architecture(**remembered(describe, "architecture", name, *contents))
    if processor_folder is None:
        warn(
            f"No image processor was found for {name}, so images are normalised with ImageNet's mean and standard "
            "deviation. If the model expects others, give --model a folder that also holds its saved processor."
        )
    return architecture


def _default_size(native: int | None) -> int:
    return native if native and native <= LARGEST_NATIVE_SIZE else USUAL_SIZE


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Turn any failure to fetch or read a model into an error that says what to do."""
    try:
        yield
    except UnskewError:
        raise
    except Exception as error:  # each library and HTTP client has its own errors
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        advice = hub.access_advice(name.removeprefix("local-dir:"), error) or (
            "Check its name and the network. Without a network, give --model a folder that holds the model's files, "
            "or use --model small-cnn."
        )
        raise UnskewError(f'The model "{name}" could not be loaded: {reason}\n{advice}') from error
