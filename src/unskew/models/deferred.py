"""Put off loading a pretrained network, because transformers takes seconds to import.

A run whose features are cached needs only an encoder's description, width and fingerprint, and its weights to save.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn

from unskew.files import atomic, cache_folder, digest
from unskew.models.architecture import Architecture

T = TypeVar("T")


def remembered(compute: Callable[[], T], *key: object) -> T:
    """Return a JSON value from the cache, or else compute and store it. The cache need not be writable."""
    name = f"{digest(version('unskew'), version('transformers'), *key)}.json"
    with suppress(OSError, ValueError):
        return json.loads((cache_folder("models") / name).read_bytes())
    value = compute()
    with suppress(OSError), atomic(cache_folder("models") / name) as scratch:
        scratch.write_text(json.dumps(value), encoding="utf-8")
    return value


def weight_digests(network: nn.Module) -> list[str]:
    if isinstance(network, DeferredBackbone):
        return network.digests
    return [digest(tensor.cpu().numpy().tobytes()) for tensor in network.state_dict().values()]


def load_backbone(architecture: Architecture, source: str | dict[str, Tensor]) -> Any:
    from unskew.models import transformers_backbones

    return transformers_backbones.load(architecture, source)


class DeferredBackbone(nn.Module):
    """Holds the contents of a safetensors file, and turns into the loaded `Backbone` when anything else is needed."""

    def __init__(self, architecture: Architecture, contents: bytes, digests: list[str]) -> None:
        # `nn.Module.__init__` is not called, so that any method that reads its attributes reaches `__getattr__`.
        self.architecture, self.contents, self.digests, self.training = architecture, contents, digests, True

    @classmethod
    def if_possible(cls, architecture: Architecture, path: Path) -> Self | None:
        """Return None unless the file holds exactly the network's weights. Only loading them can show that, once."""
        contents = path.read_bytes()

        def checked_digests() -> list[str] | None:
            backbone = load_backbone(architecture, str(path.parent))
            stored, loaded = safetensors.torch.load(contents), backbone.checkpoint()
            is_exact = stored.keys() == loaded.keys() and all(
                stored[name].dtype == tensor.dtype and stored[name].equal(tensor) for name, tensor in loaded.items()
            )
            return weight_digests(backbone) if is_exact else None

        files = sorted(path.parent.iterdir())  # transformers may prefer or add another file, such as an adapter
        digests = remembered(checked_digests, "weights", architecture, hashlib.sha256(contents).digest(), files)
        return cls(architecture, contents, digests) if digests else None

    def checkpoint(self) -> dict[str, Tensor]:
        return safetensors.torch.load(self.contents)

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        return _loaded(self).forward(pixels)

    def __getattr__(self, name: str) -> Any:
        return getattr(_loaded(self), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _loaded(self).__reduce_ex__(protocol)


def _loaded(backbone: nn.Module) -> nn.Module:
    """Load a deferred backbone in place. It may have been loaded since the calling method was looked up."""
    if isinstance(backbone, DeferredBackbone):
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            loaded = load_backbone(backbone.architecture, backbone.checkpoint()).train(backbone.training)
        backbone.__dict__, backbone.__class__ = vars(loaded), type(loaded)
    return backbone
