"""Export a model as one ONNX file, and check it against the original in onnxruntime."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.torch_version import TorchVersion

from unskew.errors import UnskewError, import_extra
from unskew.models.encoder import Classifier, Encoder

LARGEST_DIFFERENCE = 1e-3  # absolute for probabilities; relative to the largest value for logits and features
CHECKED_BATCH_SIZES = (1, 5)
STABLE_EXPORTER = "2.9"  # older versions of torch have an experimental exporter, which fails on some models


def require_onnx() -> None:
    for module in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(module, extra="onnx", needed_for="Exporting to ONNX")


class WithProbabilities(nn.Module):
    """Returns a classifier's logits, which decide, and its calibrated probabilities, in the order of `names`."""

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self.model = model
        self.names = ["probabilities", "logits"] if model.multi_label else ["logits", "probabilities"]

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        logits = self.model(inputs)
        outputs = {"logits": logits, "probabilities": self.model.probabilities(logits)}
        return tuple(outputs[name] for name in self.names)


def write_onnx(model: Classifier | Encoder, path: Path) -> float:
    """Write the model with a dynamic batch size, and return the largest difference between ONNX and torch outputs."""
    exported = model if isinstance(model, Encoder) else WithProbabilities(model).eval()
    outputs = exported.names if isinstance(exported, WithProbabilities) else ["features"]
    architecture = (model.encoder if isinstance(model, Classifier) else model).architecture
    log = logging.getLogger("torch.onnx")
    level = log.level
    try:
        log.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):  # the exporter warns about its own internals
            program = torch.onnx.export(
                exported,
                (_sample_inputs(2, architecture.input_shape),),
                input_names=["features" if architecture.takes_vectors else "images"],
                output_names=outputs,
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                dynamo=True,
                verbose=False,
            )
    except Exception as error:  # an old torch also fails with import and attribute errors inside onnxscript
        message = f"torch {torch.__version__} cannot export this model to ONNX: {str(error.__cause__ or error)[:300]}"
        if TorchVersion(torch.__version__) < STABLE_EXPORTER:
            message += f"\nExport needs torch {STABLE_EXPORTER} or newer. Upgrade torch, or export the run elsewhere."
        raise UnskewError(message) from error
    finally:
        log.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # these hold stack traces with local file paths
    images = "float32 RGB in [0, 1], N×3×H×W; normalisation is inside"
    if architecture.kind == "module":
        images = f"float32, as {architecture.name} takes them; normalisation is not added"
    program.model.metadata_props["input"] = "float32 feature vectors, N×D" if architecture.takes_vectors else images
    if isinstance(model, Classifier):
        program.model.metadata_props["classes"] = json.dumps(model.classes, ensure_ascii=False)
    program.save(path, external_data=False)
    difference = _difference(exported, path)
    if not difference <= LARGEST_DIFFERENCE:
        raise UnskewError(
            f"The exported model differs from the original by {difference:.2g} in onnxruntime, so it was not written. "
            "Use unskew.load or unskew predict for this run."
        )
    return difference


def _difference(model: nn.Module, path: Path) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (expected,) = session.get_inputs()
    differences = []
    for count in CHECKED_BATCH_SIZES:
        batch = _sample_inputs(count, expected.shape[1:])
        with torch.no_grad():
            outputs = model(batch)
        for ours, theirs in zip(
            outputs if isinstance(outputs, tuple) else [outputs],
            session.run(None, {expected.name: batch.numpy()}),
            strict=True,
        ):
            differences.append((ours - torch.from_numpy(theirs)).abs().max() / ours.abs().max().clamp(min=1))
    return float(torch.stack(differences).max())


def _sample_inputs(count: int, shape: tuple[int, ...]) -> Tensor:
    """Return random vectors, or smooth random images, which resemble real images more than noise does."""
    generator = torch.Generator().manual_seed(count)
    if len(shape) != 3:
        return torch.randn(count, *shape, generator=generator)
    return nn.functional.interpolate(torch.rand(count, shape[0], 8, 8, generator=generator), shape[1:], mode="bilinear")
