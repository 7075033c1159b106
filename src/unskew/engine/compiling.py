"""`--compile`: compiling the part of a training step that runs on the device."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from unskew.errors import UnskewError

T = TypeVar("T")
MAX_GRAPHS = 64  # per function; each kind of objective in a comparison needs its own


def compiled(method: Any) -> Callable[..., Any]:
    """Return a bound method in compiled form. The trials of a sweep share its graph."""

    def call(*arguments: Any) -> Any:
        try:
            with torch._dynamo.config.patch(cache_size_limit=MAX_GRAPHS):
                return _compiled(method.__func__)(method.__self__, *arguments)
        except torch._dynamo.exc.TorchDynamoException as error:
            reason = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
            raise UnskewError(f"torch cannot compile this training step: {reason}\nLeave --compile out.") from error

    return call


@functools.cache
def _compiled(function: Callable[..., T]) -> Callable[..., T]:
    return torch.compile(function, dynamic=False)
