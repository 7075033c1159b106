"""Which attribution method finds a planted mark? This chose the method of `unskew explain`.

    python -m benchmarks.heatmaps DATA_FOLDER WORK_FOLDER [CASE ...]

DATA_FOLDER holds `nih-cxr/` and CIFAR-10. Every figure comes from validation images of the marked class that carry the
mark. Finished runs in WORK_FOLDER are used again.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from captum import attr
from PIL import Image
from scipy.ndimage import uniform_filter
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, interpolate

import unskew
from benchmarks.planted import ALIGNED, MARK, SIZE, with_mark, write_planted
from unskew.datasets.cifar10 import CLASSES, open_cifar10, read_pixels
from unskew.diagnosis.heatmaps import heatmaps
from unskew.images.decoding import read_image
from unskew.metrics.maps import GRID, TILE, mean_map, share_around
from unskew.models.encoder import Classifier, Encoder
from unskew.runs.models import load_baseline
from unskew.runs.reading import is_run, open_run

IMAGES = 12
METHODS = ["erm", "downsample", "upsample", "group-dro", "logit-adjustment", "dfr"]
SMALL_CNN = {"model": "small-cnn", "image_size": 32, "methods": METHODS}
# By case: the options of `compare`, and the layer for Grad-CAM. The first word names the data.
CASES = {
    "xrays-small-cnn": (SMALL_CNN, "8"),
    "photos-small-cnn": (SMALL_CNN | {"methods": ["erm", "logit-adjustment", "dfr"]}, "8"),
    "xrays-dinov2": ({}, "network.encoder.layer.11.norm1"),
}
CENTRE = np.array([MARK[1] + MARK[3], MARK[0] + MARK[2]]) / 2  # down and across


def write_photos(root: Path, folder: Path) -> None:
    """Write CIFAR-10's airplanes and horses, with the mark on the horses. Unlike the X-rays, they are easy to learn."""
    cifar, random, rows = open_cifar10(root), np.random.default_rng(0), []
    pixels = read_pixels(cifar)
    folder.mkdir(parents=True)
    for label in ("airplane", "horse"):
        indices = np.flatnonzero(cifar.classes == CLASSES.index(label))
        for index, split in zip(indices, np.repeat(list(ALIGNED), (250, 100, 50)), strict=False):
            marked = (random.random() < ALIGNED[split]) == (label == "horse")
            image = Image.fromarray(pixels[index]).resize((SIZE, SIZE))
            (with_mark(image) if marked else image).save(folder / f"{index}.png")
            rows.append({"path": f"{index}.png", "label": label, "mark": "yes" if marked else "no", "split": split})
    pd.DataFrame(rows).to_csv(folder / "table.csv", index=False)


def candidates(model: Classifier, layer: nn.Module) -> dict[str, Callable[[Tensor], Tensor]]:
    """Return functions from images to maps of the evidence for the second class."""

    def score(images: Tensor) -> Tensor:
        return model(images).diff(dim=1)[:, 0]

    def grad_cam(images: Tensor) -> Tensor:
        if not isinstance(layer, nn.LayerNorm):
            return attr.LayerGradCam(score, layer).attribute(images)
        gradients = attr.LayerGradientXActivation(score, layer, multiply_by_inputs=False).attribute(images)[:, 1:]
        tokens = attr.LayerActivation(score, layer).attribute(images)[:, 1:]
        return (tokens * gradients.mean(dim=1, keepdim=True)).sum(dim=2).view(-1, 1, GRID, GRID)

    def integrated(images: Tensor) -> Tensor:
        blurred = interpolate(adaptive_avg_pool2d(images, 4), model.image_size, mode="bilinear")
        return attr.IntegratedGradients(score).attribute(images, blurred, n_steps=12, internal_batch_size=4)

    gray = patch("unskew.diagnosis.heatmaps.without_detail", lambda images: torch.full_like(images, 0.5))
    return {
        "saliency": attr.Saliency(score).attribute,
        "gradient × input": attr.InputXGradient(score).attribute,
        "Grad-CAM": grad_cam,
        "integrated gradients": integrated,
        "occlusion, gray": gray(ours(model)),
        "occlusion, median": ours(model),
    }


def ours(model: Classifier) -> Callable[[Tensor], Tensor]:
    random = np.random.default_rng(0)
    return lambda images: heatmaps([model], images, torch.ones(len(images)).long(), random=random)[0].transpose(0, 1)


def measure(method: Callable[[Tensor], Tensor], images: Tensor) -> np.ndarray:
    maps = torch.cat([method(batch.clone().requires_grad_()).detach() for batch in images.split(4)])
    return adaptive_avg_pool2d(maps.sum(dim=1), GRID).numpy()


def describe(maps: np.ndarray) -> str:
    """Count the images whose peak is less than a tile from the mark's centre, and say where the mean map peaks."""
    peaks = np.c_[np.unravel_index(uniform_filter(maps, (1, 3, 3)).reshape(len(maps), -1).argmax(axis=1), (GRID, GRID))]
    hits = (np.abs(peaks + 0.5 - CENTRE * GRID) < TILE).all(axis=1).sum()
    mean = mean_map(maps, "", {})
    x, y = mean.peak
    on_mark = MARK[0] <= x <= MARK[2] and MARK[1] <= y <= MARK[3]
    share = share_around(mean.signed, (CENTRE[1], CENTRE[0]))
    return (
        f"{hits:2} of {len(maps)} images; the mean peaks {'on' if on_mark else 'off'} the mark, which has {share:.0%}"
    )


def randomised(model: Classifier, seed: int) -> Classifier:
    torch.manual_seed(seed)
    return Classifier(Encoder(model.encoder.architecture), model.classes).eval()


def run_case(name: str, root: Path, work: Path) -> None:
    (options, layer), data = CASES[name], work / name.partition("-")[0]
    if not data.exists():
        write_planted(root / "nih-cxr", data) if data.name == "xrays" else write_photos(root, data)
    if not is_run(work / name):
        unit = {"unit": "patient"} if data.name == "xrays" else {}
        options |= {"select": "worst-group", "validation": "as-given"}
        unskew.compare(data / "table.csv", attributes="mark", precision="32", out=work / name, **unit, **options)
    run, recommended = open_run(work / name), unskew.load(work / name)
    erm = load_baseline(run, run.record.baseline, recommended).requires_grad_(False)
    rows = pd.read_csv(data / "table.csv").query(
        f"split == 'validation' and mark == 'yes' and label == '{erm.classes[1]}'"
    )
    paths = rows["path"].sample(IMAGES, random_state=0)
    images = torch.from_numpy(np.stack([read_image(str(data / path), erm.image_size) for path in paths]))
    images = images.permute(0, 3, 1, 2).contiguous() / 255

    with torch.no_grad():
        erm(images[:4])
        start = time.process_time()
        erm(images)
    forward = time.process_time() - start
    print(name)
    for title, method in candidates(erm, erm.encoder.backbone.get_submodule(layer)).items():
        start = time.process_time()
        maps = measure(method, images)
        cost = (time.process_time() - start) / forward
        print(f"  erm, {title:24} {describe(maps)}; {cost:.0f} × the time of a prediction", flush=True)
    others = {run.record.results.recommended: recommended}
    others |= {f"random weights {seed}": randomised(erm, seed) for seed in range(3 if "small-cnn" in name else 1)}
    for title, model in others.items():
        theirs = measure(ours(model), images)
        correlation = np.corrcoef(theirs.mean(axis=0).ravel(), maps.mean(axis=0).ravel())[0, 1]
        size = np.abs(theirs.mean(axis=0)).max() / maps.mean(axis=0).max()
        print(f"  {title:29} {describe(theirs)}; correlation with erm {correlation:.2f}, size {size:.3f}", flush=True)


if __name__ == "__main__":
    for case in sys.argv[3:] or CASES:
        run_case(case, Path(sys.argv[1]), Path(sys.argv[2]))
