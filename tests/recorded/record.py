"""Record what each method gives on small seeded data, so that a refactoring can prove that it changes nothing.

`outputs.json` was recorded with the code of the first release: `python -m tests.recorded.record`.
"""

import json
import tempfile
from pathlib import Path

import pandas as pd

import unskew
from tests.scenes import scans

OUTPUTS = Path(__file__).with_name("outputs.json")
STORED_ENCODER = Path(__file__).parents[1] / "runs/format-1/pretrain"
SIZES = {"train": (60, 10), "validation": (16, 16), "test": (3, 3)}
ON_GROUPS = ["upsample", "downsample", "margin-scaling", "group-dro", "margin-scaling+upsample", "group-dro+upsample"]
ON_GROUPS += ["logit-adjustment", "dfr"]
METHODS = ["erm", "erm+threshold", *ON_GROUPS, "jtt", "afr", *(f"xrm+{name}" for name in ON_GROUPS)]
COMMON = {"attributes": "hospital", "unit": "patient", "precision": "32", "device": "cpu", "no_images": True}
FROZEN = {"model": "small-cnn", "freeze": True, "epochs": 2, "weight_decay": [0.03, 1]}
MODES = {
    "frozen": (FROZEN, METHODS),
    "thumbnails": (FROZEN | {"image_size": 128}, ["glance+downsample", "glance+group-dro", "glance+logit-adjustment"]),
    "fine-tuned": ({"model": str(STORED_ENCODER), "fine_tune": True, "epochs": 2, "pairs": "0.02,0.001"}, METHODS),
    "from-scratch": ({"model": "mlp", "epochs": 2, "learning_rate": 0.02}, ["erm", "group-dro"]),
}
# Processors round differently, which can change the sign of a ReLU's input. A low rate keeps the effect of that small.
PRETRAIN = {"model": "small-cnn", "batch_size": 32, "learning_rate": 0.005}


def pretrained(table, out):
    """Return only values that no weighted draw precedes, because the least change of a weight can draw other rows."""
    uniform = unskew.pretrain(table, sampler="uniform", epochs=3, out=out / "uniform", **COMMON, **PRETRAIN)
    sampling = {"epochs": 2, "warmup_epochs": 1, "quantile": 0.5, "steepness": 1}
    weighted = unskew.pretrain(table, out=out / "weighted", **sampling, **COMMON, **PRETRAIN)
    return {
        "loss": pd.read_csv(uniform.folder / "history.csv")["loss"].round(5).tolist(),
        "speeds": pd.read_csv(uniform.folder / "speeds.csv")["speed"][:12].round(5).tolist(),
        "probabilities": pd.read_csv(weighted.folder / "speeds.csv")["probability"][:12].round(7).tolist(),
    }


def trained(table, out, method, options):
    run = unskew.train(table, method=method, out=out, **COMMON, **options)
    rows = pd.read_csv(out / "predictions.csv").query("split == 'test'")
    return {
        "settings": run.settings.model_dump(exclude_none=True),
        "selected_on": run.selected_on,
        "validation_score": run.validation_score,
        "probabilities": rows["probability:sick"].round(5).tolist(),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = scans(folder, SIZES)
        outputs = {"pretrain": pretrained(table, folder / "pretrain")}
        for mode, (options, methods) in MODES.items():
            for method in methods:
                outputs[f"{mode}/{method}"] = trained(table, folder / mode / method, method, options)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in outputs.items())
    OUTPUTS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
