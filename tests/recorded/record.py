"""Record what each method gives on small seeded data, so that a refactoring can prove that it changes nothing.

`outputs.json` was recorded with the code of the first release, except for the methods that `RERECORDED` matches.
`python -m tests.recorded.record` records those again.
"""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import unskew
from tests.scenes import scans

OUTPUTS = Path(__file__).with_name("outputs.json")
STORED_ENCODER = Path(__file__).parents[1] / "runs/format-1/pretrain"
SIZES = {"train": (60, 10), "validation": (16, 16), "test": (3, 3)}
ON_GROUPS = ["upsample", "downsample", "margin-scaling", "group-dro", "margin-scaling+upsample", "group-dro+upsample"]
ON_GROUPS += ["logit-adjustment", "dfr"]
METHODS = ["erm", "erm+threshold", *ON_GROUPS, "jtt", "afr", *(f"xrm+{name}" for name in ON_GROUPS)]
COMMON = {"attributes": "hospital", "unit": "patient", "precision": "32", "device": "cpu", "no_images": True}
AS_IN_THE_PAPERS = {"select": "worst-group", "validation": "as-given", "initial_head": "zero"}
RERECORDED = re.compile("xrm|afr|dfr|jtt")
FROZEN = {"model": "small-cnn", "freeze": True, "epochs": 2, "weight_decay": [0.03, 1]}
MODES = {
    "frozen": (FROZEN, METHODS),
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
    """Return a method's settings, and its model's probabilities on the test rows before they are calibrated."""
    rows = pd.read_csv(table).query("split == 'test'")
    pixels = torch.from_numpy(np.stack([Image.open(table.parent / path) for path in rows["path"]]))
    run = unskew.train(table, method=method, out=out, **COMMON, **AS_IN_THE_PAPERS, **options)
    logits = unskew.load(run)(pixels.permute(0, 3, 1, 2) / 255).detach().double()
    return {
        "settings": run.settings.model_dump(exclude_none=True, exclude={"threshold"}),
        "selected_on": run.selected_on,
        "validation_score": run.validation_score,
        "probabilities": logits.softmax(dim=1)[:, 1].round(decimals=5).tolist(),
    }


if __name__ == "__main__":
    outputs = json.loads(OUTPUTS.read_text(encoding="utf-8"))
    with tempfile.TemporaryDirectory() as name:
        table = scans(Path(name), SIZES)
        for mode, (options, methods) in MODES.items():
            for method in filter(RERECORDED.search, methods):
                outputs[f"{mode}/{method}"] = trained(table, Path(name, mode, method), method, options)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in outputs.items())
    OUTPUTS.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
