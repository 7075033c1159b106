"""From what `--model` says to an encoder."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError

from unskew.errors import UnskewError
from unskew.models.architecture import Architecture
from unskew.models.encoder import Encoder

USUAL_SIZE = 224
LARGEST_NATIVE_SIZE = 384  # a model trained above this is run at the usual size, at a fraction of the cost

# Told a model's kind and the size that it was trained at, if it was, this gives the size to use.
SizeRule = Callable[[str, int | None], int]


class Found(NamedTuple):
    architecture: Architecture
    source: str | None  # where its weights are, in its library's terms


def find_model(name: str, size_for: SizeRule) -> Found:
    """Look up `mlp`, `small-cnn`, a timm name, a Hugging Face id or a local folder, without fetching weights."""
    if name == "mlp":
        return Found(Architecture(kind="mlp", name=name, image_size=size_for(name, None)), None)
    if name == "small-cnn":
        return Found(Architecture(kind="small-cnn", name=name, image_size=size_for(name, None)), None)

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
    config = _read_json(name, "config.json", local) if local or "/" in name else None
    if config is not None and "architecture" not in config:
        return _from_transformers(name, local, size_for)

    from unskew.models import timm_backbones

    source: str | None = f"local-dir:{name}" if local else f"hf-hub:{name}"
    if config is None:
        config = timm_backbones.registered(name)
        source = name if any(config["pretrained_cfg"].get(key) for key in ("url", "file", "hf_hub_id")) else None
    size = size_for("timm", _affordable(timm_backbones.native_size(config)))
    return Found(timm_backbones.describe(config, size), source)


def pretrained_encoder(architecture: Architecture, source: str) -> Encoder:
    try:
        if architecture.kind == "timm":
            from unskew.models import timm_backbones

            return Encoder(architecture, timm_backbones.build(architecture, source))
        from unskew.models import transformers_backbones

        backbone = transformers_backbones.load(architecture, source)
        return Encoder(backbone.architecture, backbone)
    except UnskewError:
        raise
    except Exception as error:  # each library and HTTP client has its own
        raise _unavailable(source, error) from error


def untrained_encoder(architecture: Architecture) -> Encoder:
    """Random weights, and for a ResNet on small images the stem that suits them."""
    if architecture.kind == "timm":
        from unskew.models import timm_backbones

        architecture = architecture.model_copy(update={"small_stem": timm_backbones.takes_small_stem(architecture)})
    return Encoder(architecture)


def _from_transformers(name: str, local: bool, size_for: SizeRule) -> Found:
    from unskew.models import transformers_backbones

    processor = _read_json(name, "preprocessor_config.json", local, needed=False)
    size = size_for("transformers", _affordable(transformers_backbones.native_size(processor)))
    try:
        return Found(transformers_backbones.describe(name, processor, size), name)
    except UnskewError:
        raise
    except (OSError, ValueError) as error:
        raise _unavailable(name, error) from error


def _affordable(size: int | None) -> int:
    return size if size and size <= LARGEST_NATIVE_SIZE else USUAL_SIZE


def _read_json(name: str, file: str, local: bool, *, needed: bool = True) -> dict[str, Any]:
    try:
        path = Path(name, file) if local else Path(hf_hub_download(name, file))
        return json.loads(path.read_bytes())
    except Exception as error:  # as above
        if not needed and isinstance(error, FileNotFoundError if local else RemoteEntryNotFoundError):
            return {}
        raise _unavailable(name, error) from error


def _unavailable(name: str, error: Exception) -> UnskewError:
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    return UnskewError(
        f'The model "{name}" could not be loaded: {reason}\nCheck its name and the network. Without a network, give '
        "--model a folder that holds the model's files, or use --model small-cnn."
    )
