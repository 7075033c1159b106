"""Kernels, memory, precision and a user's own code, on simulated GPUs."""

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import unskew
from tests.cuda.simulation import Gpu, simulated_gpus
from tests.scenes import embeddings

pytestmark = pytest.mark.usefixtures("offline")
BRIEF = {"epochs": 1, "learning_rate": 0.01, "weight_decay": 0}
IMAGES = torch.rand(200, 3, 8, 8, generator=torch.Generator().manual_seed(0))
LABELS = np.arange(200) % 2


class Tokens(nn.Module):
    """Makes 1,000 tokens of 32 floats (128 KB) per image, and returns a view of the first, as timm's ViTs do."""

    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(3 * 8 * 8, 32)

    def forward(self, images):
        return self.embed(images.flatten(1))[:, None].repeat(1, 1000, 1)[:, 0]


def fitted(model, **options):
    return unskew.RobustClassifier("erm", model=model, **BRIEF | options).fit(IMAGES, LABELS)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_users_transformers_module_trains_offline_on_torchs_kernels(wrapped):
    network = transformers.AutoModelForImageClassification.from_pretrained("facebook/dinov2-small")
    with simulated_gpus():
        estimator = fitted(nn.Sequential(network) if wrapped else network, fine_tune=True)
    before, after = (
        next(weight for name, weight in model.named_parameters() if name.endswith("fc1.weight"))
        for model in (network, estimator.module_)
    )
    assert not torch.equal(before, after)


def test_encoding_keeps_only_the_features_and_shrinks_its_batches_to_fit():
    model = Tokens()
    with simulated_gpus(Gpu(bf16=False, memory=2_000_000)) as (gpu,):  # the tokens of 15 of the 200 images
        estimator = fitted(model)
        on_gpu = estimator.predict_proba(IMAGES)
    assert 128_000 < max(gpu.allocations) < 2_000_000
    np.testing.assert_allclose(estimator.predict_proba(IMAGES), on_gpu, atol=1e-5)


@pytest.mark.parametrize(("memory", "cause"), [(100_000, "Even one row"), (10_000, "The model's weights do not fit")])
def test_a_gpu_too_small_to_encode_gets_no_advice_about_batches(memory, cause):
    with simulated_gpus(Gpu(bf16=False, memory=memory)), pytest.raises(unskew.UnskewError) as caught:
        fitted(Tokens())
    assert str(caught.value).startswith(f"The GPU ran out of memory. {cause}")
    assert "smaller model" in str(caught.value) and "batch" not in str(caught.value)


@pytest.mark.parametrize(("free", "resident"), [(20_000_000, True), (2_000_000, False)])
def test_images_stay_on_the_gpu_only_if_live_tensors_leave_room(free, resident, small_table):
    image_bytes = 120 * 3 * 64 * 64  # 1.5 MB, which is under 15% of the memory
    model = {"model": "facebook/dinov2-with-registers-small", "image_size": 64}  # one patch, so it needs little
    with simulated_gpus(Gpu(memory=20_000_000)) as (gpu,):
        _held = torch.empty(20_000_000 - free, dtype=torch.uint8, device="cuda")
        unskew.train(small_table, fine_tune=True, batch_size=8, **model | BRIEF)
    assert (image_bytes in gpu.allocations) == resident


@pytest.mark.parametrize(("chosen_has_bf16", "precision"), [(True, "bf16"), (False, "32")])
def test_the_chosen_gpu_decides_the_precision_and_does_the_work(chosen_has_bf16, precision, small_table):
    with simulated_gpus(Gpu(bf16=not chosen_has_bf16), Gpu(bf16=chosen_has_bf16)) as (other, _):
        run = unskew.train(small_table, device="cuda:1", **BRIEF)
    assert f'"precision": "{precision}"' in (run.folder / "run.json").read_text(encoding="utf-8")
    assert other.allocations == []


NOISES = {
    "of a shape": lambda inputs, generator: torch.randn(inputs.shape, generator=generator),
    "on the device": lambda inputs, generator: torch.randn(inputs.shape, generator=generator, device=inputs.device),
    "in place": lambda inputs, generator: torch.empty_like(inputs).normal_(generator=generator),
}


@pytest.mark.parametrize("noise", NOISES)
def test_a_transform_draws_the_same_noise_as_on_the_cpu(noise):
    @unskew.register_method
    class Noisy(unskew.Method):
        def transform(self, batch, data, generator):
            inputs = batch.inputs + NOISES[noise](batch.inputs, generator)
            return batch._replace(inputs=inputs, targets=torch.eye(2)[batch.targets])

    def probabilities():
        return unskew.RobustClassifier("noisy", **BRIEF).fit(features, labels).predict_proba(features)

    features, labels, _ = embeddings(100, 0.5, seed=0)
    with simulated_gpus() as (gpu,):
        on_gpu = probabilities()
    assert gpu.allocations
    np.testing.assert_allclose(on_gpu, probabilities(), atol=1e-5)


def tf32_settings():
    """Return each of torch's settings, or None for one that it refuses to give."""
    backends = torch.backends
    operations = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul
    settings = [operation.fp32_precision for operation in operations]
    for getter in (torch.get_float32_matmul_precision, lambda: backends.cudnn.allow_tf32):
        try:
            settings.append(getter())
        except RuntimeError:
            settings.append(None)
    return settings


CHOICES = {
    "default": lambda: None,
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow_tf32": lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
    "tf32": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    "ieee": lambda: setattr(torch.backends, "fp32_precision", "ieee"),
    "one operation": lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
}


@pytest.fixture
def default_precision():
    yield
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = True
    for setting in (torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
        setting.fp32_precision = "none"


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
@pytest.mark.parametrize("choice", CHOICES)
def test_evaluation_uses_no_tf32_and_the_users_settings_are_restored(choice, default_precision):
    class Recorder(nn.Flatten):
        def forward(self, images):
            if images.is_cuda:
                seen.update(tf32_settings()[:3])
            return super().forward(images)[:, :4]

    seen = set()
    CHOICES[choice]()
    before = tf32_settings()
    with simulated_gpus():
        fitted(Recorder())
    assert seen == {"ieee"}
    assert tf32_settings() == before
