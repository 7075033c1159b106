"""Simulated GPUs, which hold code to torch's rules about devices on a machine that has none.

    with simulated_gpus() as (gpu,):
        unskew.train("scans.csv")
    assert gpu.allocations

Tensors stay on the CPU and have real values. A mark on a tensor's storage says which GPU it is on, and every torch call
that Python makes is checked against the marks. Nothing in unskew is patched. Kernels, their rounding, streams, the
memory of backward passes, `torch.compile` and several processes are not simulated.
"""

import sys
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from lightning_fabric.accelerators import MPSAccelerator
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
# These accept tensors on any devices, and return no new tensor.
UNCHECKED = {"__set__", "__reduce_ex__", "_has_compatible_shallow_copy_type", "_parse_to", "backward", "copy_"}
# The results of these are on the device of the first argument, wherever the others are.
FOLLOW_FIRST = {"__getitem__", "expand_as", "new_tensor", "reshape_as", "view_as"}
FUSED_OPTIMISERS = {"_fused_adam_", "_fused_adamw_", "_fused_sgd_"}


@dataclass
class Gpu:
    bf16: bool = True
    memory: int = 16 * 2**30
    device: torch.device = field(default_factory=lambda: torch.device("cuda", 0))
    allocated: int = 0  # the bytes of the tensors that are alive
    allocations: list[int] = field(default_factory=list, repr=False)  # the bytes of every tensor that it has held


class Allocation:
    """The mark on a storage. It holds some of a GPU's memory for as long as the storage lives."""

    size = 0

    def __init__(self, gpu, size):
        self.gpu = gpu
        if gpu.allocated + size > gpu.memory:
            raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {size} bytes.")
        self.size = size
        gpu.allocated += size
        gpu.allocations.append(size)

    def __del__(self):
        self.gpu.allocated -= self.size


def tensors_in(*values):
    """Return the ordinary tensors in nested lists and tuples, without those that tracing puts in their place."""
    tensors = []
    for value in values:
        if type(value) in (Tensor, nn.Parameter):
            tensors.append(value)
        elif isinstance(value, (list, tuple)):
            tensors += tensors_in(*value)
    return tensors


def device_of(tensor):
    allocation = getattr(tensor.untyped_storage(), "allocation", None)
    return allocation.gpu.device if allocation else tensor.device


class DeviceRules(TorchFunctionMode):
    """Runs each torch call on the CPU, after raising the error that a GPU would."""

    def __init__(self, gpus):
        super().__init__()
        self.gpus = {gpu.device: gpu for gpu in gpus}
        self.current = gpus[0].device

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name in UNCHECKED:
            return function(*args, **kwargs)
        tensors = tensors_in(*args, *kwargs.values())
        if name == "__get__" and tensors:
            return self._property(function, args[0])
        if name in ("to", "cpu", "cuda", "type_as") and tensors:
            return self._move(name, *args, **kwargs)

        requested = None if kwargs.get("device") is None else self.resolve(kwargs["device"])
        on_gpus = [device for device in map(device_of, tensors) if device in self.gpus]
        if not on_gpus and requested not in self.gpus:
            return pinned(args[0]) if name == "pin_memory" else function(*args, **kwargs)

        device = requested or (device_of(tensors[0]) if name in FOLLOW_FIRST else on_gpus[0])
        check_devices(name, args, tensors)
        check_support(name, args, kwargs, device)
        if requested:
            kwargs["device"] = CPU
        result = function(*args, **kwargs)
        if name in ("as_tensor", "asarray") and device_of(result) != device:
            result = result.clone()  # it may share the memory of its argument
        return self._place(result, device)

    def resolve(self, device):
        """Return the device that a name, an index or a device without an index stands for."""
        device = torch.device(self.current.type, device) if isinstance(device, int) else torch.device(device)
        return self.current if device.type == self.current.type and device.index is None else device

    def _property(self, getter, tensor):
        name = getattr(getter.__self__, "__name__", "")
        device = device_of(tensor)
        if device not in self.gpus:
            return getter(tensor)
        answers = {"device": device, "is_cpu": False, "is_cuda": device.type == "cuda", "is_mps": device.type == "mps"}
        return answers[name] if name in answers else self._place(getter(tensor), device)

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        if name in ("cpu", "cuda"):
            args = (args[0] if args and args[0] is not None else name,)
        if args and isinstance(args[0], Tensor):
            args = (device_of(args[0]), args[0].dtype)
        device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
        device = device_of(tensor) if device is None else self.resolve(device)
        moved = tensor.to(
            CPU if device in self.gpus else device,
            dtype,
            copy=copy or device != device_of(tensor),
            memory_format=memory_format or torch.preserve_format,
        )
        return self._place(moved, device)

    def _place(self, result, device):
        """Mark the new tensors of a result as being on the device."""
        for tensor in tensors_in(result) if device in self.gpus else []:
            if device.type == "mps" and tensor.dtype == torch.float64:
                raise TypeError("Cannot convert a MPS Tensor to float64 dtype.")
            storage = tensor.untyped_storage()
            if not hasattr(storage, "allocation"):
                storage.allocation = Allocation(self.gpus[device], storage.nbytes())
        return result


def pinned(tensor):
    """Copy a tensor with its strides, as `pin_memory` does. That fails for an expanded one."""
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)


def check_devices(name, args, tensors):
    """Refuse a call that mixes devices. Scalars and indices may be on the CPU, unless the call writes to them."""
    if name in ("__getitem__", "__setitem__"):
        indices = [index for index in tensors_in(args[1]) if index.ndim]
        # A value that is assigned to a slice is copied, and so may come from any device.
        values = tensors_in(args[2:]) if indices else []
        tensors = [args[0], *values, *(index for index in indices if device_of(index) != CPU)]
    elif name in FOLLOW_FIRST:
        return
    devices = {device_of(tensor) for tensor in tensors if tensor.ndim or device_of(tensor) != CPU}
    if name.endswith("_") and not name.endswith("__") and isinstance(args[0], Tensor):
        devices.add(device_of(args[0]))
    if len(devices) > 1:
        names = " and ".join(sorted(map(str, devices)))
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found {names}.")


def check_support(name, args, kwargs, device):
    """Refuse a call that works only on a CPU."""
    if name in ("numpy", "__array__", "pin_memory"):
        raise TypeError(f"{name} cannot take a tensor on {device}. Use Tensor.cpu() first.")
    if kwargs.get("generator") is not None and device != CPU:
        raise RuntimeError(f"Expected a '{device.type}' device type for generator but found 'cpu'.")
    if name == "grid_sample" and device.type == "mps" and kwargs.get("padding_mode") == "border":
        raise RuntimeError("MPS: Unsupported Border padding mode")  # as in older releases of torch
    if name in FUSED_OPTIMISERS:
        for group in zip(*(tensors for tensors in args[:4] if tensors), strict=True):
            if len({tensor.squeeze().stride() for tensor in group}) > 1:
                raise RuntimeError("A fused optimiser needs a weight, its gradient and its state in one layout.")


def answering_unskew(simulated, real):
    """Return a function that gives the simulated answer to unskew and Fabric. Others might cache it, or start CUDA."""

    def answer():
        package = sys._getframe(1).f_globals["__name__"].partition(".")[0]
        return simulated if package in ("unskew", "lightning_fabric") else real

    return answer


def cuda_functions(rules):
    """Return stand-ins for the functions of `torch.cuda`, by name."""

    def gpu(device=None):
        return rules.gpus[rules.resolve("cuda" if device is None else device)]

    class Stream:
        def __init__(self, device=None):
            self.device = device

        def wait_stream(self, other):
            pass

    return {
        "is_available": answering_unskew(True, False),
        "device_count": answering_unskew(len(rules.gpus), 0),
        "device": lambda device: mock.patch.object(rules, "current", gpu(device).device),
        "get_device_name": lambda device=None: "simulated GPU",
        "get_device_capability": lambda device=None: (8, 0) if gpu(device).bf16 else (7, 5),
        "get_device_properties": lambda device=None: SimpleNamespace(total_memory=gpu(device).memory),
        "is_bf16_supported": lambda including_emulation=True: including_emulation or gpu().bf16,
        "mem_get_info": lambda device=None: (gpu(device).memory - gpu(device).allocated, gpu(device).memory),
        "memory_allocated": lambda device=None: gpu(device).allocated,
        "memory_reserved": lambda device=None: gpu(device).allocated,
        "get_rng_state": lambda device=None: None,  # random numbers come from the CPU's generator
        "set_rng_state": lambda state, device=None: None,
        "Stream": Stream,
        "current_stream": Stream,
        "stream": nullcontext,
    }


@contextmanager
def simulated_gpus(*gpus, kind="cuda"):
    """Give the machine these GPUs inside the block, or one with bf16, and yield them. `kind` is "cuda" or "mps"."""
    if torch.cuda.is_available() or torch.backends.mps.is_available():
        pytest.skip("the simulation needs a machine without a GPU")
    gpus = gpus or (Gpu(),)
    for index, gpu in enumerate(gpus):
        gpu.device = torch.device(kind, index)
    rules = DeviceRules(gpus)
    start_autocast = torch.autocast.__init__

    def start_cpu_autocast(self, device_type, *args, **kwargs):
        start_autocast(self, "cpu", *args, **kwargs)

    with ExitStack() as stack:
        if kind == "cuda":
            stack.enter_context(mock.patch.multiple(torch.cuda, **cuda_functions(rules)))
        else:
            stack.enter_context(mock.patch("torch.backends.mps.is_available", answering_unskew(True, False)))
            stack.enter_context(mock.patch.object(MPSAccelerator, "is_available", return_value=True))
        stack.enter_context(mock.patch("torch.accelerator.synchronize"))
        stack.enter_context(mock.patch.object(Tensor, "record_stream", return_value=None))
        stack.enter_context(mock.patch.object(torch.autocast, "__init__", start_cpu_autocast))
        stack.enter_context(rules)
        yield gpus
