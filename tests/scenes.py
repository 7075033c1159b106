"""A small table of images with a shortcut: the label is the direction of some stripes, and the hospital tints them."""

import numpy as np
import pandas as pd
from PIL import Image

TINTS = {"North": (1.0, 0.6, 0.6), "South": (0.6, 0.6, 1.0)}
SIZES = {"train": (90, 12), "validation": (24, 24), "test": (24, 24)}  # of each class: aligned, conflicting
QUICK = {"model": "mlp", "epochs": 3, "learning_rate": 0.05, "weight_decay": 0.001, "precision": "32"}
EVERY_KIND = ["erm", "erm+threshold", "downsample", "margin-scaling", "group-dro", "dfr", "jtt", "afr", "xrm+group-dro"]


def stripes(label, hospital, generator, size=8, noise=0.25):
    rows, columns = np.indices((size, size))
    pattern = {"sick": rows, "healthy": columns}.get(label, rows + columns) * 8 // size % 2
    gray = 0.45 + 0.2 * pattern + noise * generator.standard_normal((size, size))
    return Image.fromarray(np.uint8(255 * (gray[..., None] * TINTS[hospital]).clip(0, 1)))


def scans(folder, sizes=SIZES, labels=("healthy", "sick"), size=8, noise=0.25):
    """Write scans.csv (path, label, hospital, patient, split) and its images, and return the table's path."""
    generator, rows = np.random.default_rng(0), []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for split, counts in sizes.items():
        for place, label in enumerate(labels):
            for conflicting, count in enumerate(counts):
                hospital = list(TINTS)[(place + conflicting) % 2]
                for _ in range(count):
                    path = f"images/{len(rows)}.png"
                    stripes(label, hospital, generator, size, noise).save(folder / path)
                    rows.append((path, label, hospital, f"{split}-{len(rows) // 2}", split))
    pd.DataFrame(rows, columns=["path", "label", "hospital", "patient", "split"]).to_csv(
        folder / "scans.csv", index=False
    )
    return folder / "scans.csv"


def edited(table, name, change):
    """A copy of a table beside it, after `change` has altered its frame in place or returned another."""
    frame = pd.read_csv(table, dtype=str, keep_default_na=False)
    changed = change(frame)
    (frame if changed is None else changed).to_csv(table.with_name(name), index=False)
    return table.with_name(name)


def embeddings(rows, correlation, seed):
    """Return two features, labels and hospitals. A noisy feature follows the label, and a clean one the hospital."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=rows)
    hospital = np.where(generator.random(rows) < correlation, labels, 1 - labels)
    return np.c_[labels, 3 * hospital] + generator.normal(scale=0.5, size=(rows, 2)), labels, hospital


def vectors(rows, *, seed, width=8, agreement=0.9, signal=1.0, shortcut=2.0, prevalence=0.5):
    """Return labels and sites, and unit normal features. The label moves the first, and the site the second."""
    generator = np.random.default_rng(seed)
    is_sick = generator.random(rows) < prevalence
    is_south = is_sick == (generator.random(rows) < agreement)
    features = generator.normal(size=(rows, width))
    features[:, :2] += np.c_[np.where(is_sick, signal, -signal), np.where(is_south, shortcut, -shortcut)]
    table = pd.DataFrame({"label": np.where(is_sick, "sick", "healthy"), "site": np.where(is_south, "South", "North")})
    return table, features.astype(np.float32)
