"""The simulated GPU refuses what CUDA refuses, and allows what it allows."""

import copy

import pytest
import torch

from tests.cuda.simulation import Gpu, simulated_gpus

pytestmark = pytest.mark.usefixtures("offline")
REFUSED = {
    "arithmetic": lambda gpu, cpu: gpu + cpu,
    "a list of tensors": lambda gpu, cpu: torch.cat([gpu.exp()[:1], cpu]),
    "two GPUs": lambda gpu, cpu: gpu * cpu.to("cuda:1"),
    "a module left behind": lambda gpu, cpu: torch.nn.Linear(3, 1)(gpu),
    "inputs left behind": lambda gpu, cpu: copy.deepcopy(torch.nn.Linear(3, 1).cuda())(cpu),
    "indices on the GPU": lambda gpu, cpu: cpu[gpu.long()],
    "index_select": lambda gpu, cpu: gpu.index_select(0, cpu.long()),
    "adding to a scalar": lambda gpu, cpu: cpu.sum().add_(gpu.sum()),
    "NumPy": lambda gpu, cpu: gpu.numpy(),
    "a CPU generator": lambda gpu, cpu: gpu.normal_(generator=torch.Generator()),
}


@pytest.mark.parametrize("case", REFUSED)
def test_it_catches_a_device_mismatch(case):
    with simulated_gpus(Gpu(), Gpu()), pytest.raises((RuntimeError, TypeError), match=r"same device|cpu\(\)|generator"):
        REFUSED[case](torch.ones(3, device="cuda"), torch.ones(3))


def test_scalars_indices_and_copies_may_cross_and_gradients_stay():
    with simulated_gpus():
        values = torch.tensor([1.0, 2.0, 3.0])
        weights = values.cuda().requires_grad_()
        (weights[torch.tensor([0, 2])] * torch.tensor(2.0)).sum().backward()
        assert (str(values.device), str(weights.grad.device)) == ("cpu", "cuda:0")
        assert values.copy_(weights.grad).numpy().tolist() == [2, 0, 2]


def test_memory_is_held_by_views_and_runs_out():
    with simulated_gpus(Gpu(memory=1000)) as (gpu,):
        view = torch.ones(200, device="cuda")[:1]
        with pytest.raises(torch.OutOfMemoryError):
            torch.ones(100, device="cuda")
        assert gpu.allocated == 800
        del view
        assert gpu.allocated == 0
