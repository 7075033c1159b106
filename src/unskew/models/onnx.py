"""A model as one ONNX file, checked against the original in onnxruntime."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from unskew.errors import UnskewError, import_extra
from unskew.models.encoder import Classifier, Encoder

LARGEST_DIFFERENCE = 1e-3  # in a probability, or in a feature as a share of the largest
CHECKED_BATCHES = (1, 5)


def require_onnx() -> None:
    for module in ("onnx", "onnxscript", "onnxruntime"):
        import_extra(module, extra="onnx", needed_for="Exporting to ONNX")


def write_onnx(model: Classifier | Encoder, path: Path) -> float:
    """Write `images` (any number × 3 × size × size) -> `logits` or `features`, and return the check's difference."""
    is_classifier = isinstance(model, Classifier)
    log = logging.getLogger("torch.onnx")
    level = log.level
    try:
        log.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):  # the exporter's remarks on its own internals
            program = torch.onnx.export(
                model,
                (_check_images(2, model.image_size),),
                input_names=["images"],
                output_names=["logits" if is_classifier else "features"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UnskewError(f"torch cannot export this model to ONNX: {str(error.__cause__ or error)[:300]}") from error
    finally:
        log.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props["input"] = "float32 RGB in [0, 1], N×3×H×W; normalisation is inside"
    if isinstance(model, Classifier):
        program.model.metadata_props["classes"] = json.dumps(model.classes, ensure_ascii=False)
    program.save(path, external_data=False)
    difference = _difference(model, path, as_probabilities=is_classifier)
    if not difference <= LARGEST_DIFFERENCE:
        raise UnskewError(
            f"The exported model differs from the original by {difference:.2g} in onnxruntime, so it was not written. "
            "Use unskew.load or unskew predict for this run."
        )
    return difference


def _difference(model: nn.Module, path: Path, *, as_probabilities: bool) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    batches = [_check_images(count, session.get_inputs()[0].shape[-1]) for count in CHECKED_BATCHES]
    with torch.no_grad():
        ours = torch.cat([model(images) for images in batches])
    theirs = torch.cat([torch.from_numpy(session.run(None, {"images": images.numpy()})[0]) for images in batches])
    relative = float((ours - theirs).abs().max() / ours.abs().max().clamp(min=1))
    # A saturated softmax would hide any error, so the logits must agree too.
    return max(relative, float((ours.softmax(1) - theirs.softmax(1)).abs().max())) if as_probabilities else relative


def _check_images(count: int, size: int) -> Tensor:
    """Smooth random pictures, which are nearer to real ones than noise is."""
    coarse = torch.rand(count, 3, 8, 8, generator=torch.Generator().manual_seed(count))
    return nn.functional.interpolate(coarse, size, mode="bilinear")
