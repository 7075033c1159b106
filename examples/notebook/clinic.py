"""What the notebook starts from: a `Dataset` with its own preprocessing, a table about it, and a trained network.

The task is to tell the digits 0 to 4 from 5 to 9. One hospital sees most of the high digits, and marks its images.
"""

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, Dataset, Subset


class Scans(Dataset):
    def __init__(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        self.images, self.labels = images, labels

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, torch.Tensor]:
        return (self.images[row] - 0.2) / 0.3, self.labels[row]


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(1, 16, 4, stride=2), nn.ReLU(), nn.Flatten(), nn.Linear(1936, 64), nn.ReLU()
        )
        self.classifier = nn.Linear(64, 2)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.body(images))


def make_scans() -> tuple[Scans, pd.DataFrame]:
    digits, random = load_digits(), np.random.default_rng(0)
    count, labels = len(digits.target), (digits.target >= 5).astype(int)
    split = random.choice(["train", "validation", "test"], count, p=[0.4, 0.3, 0.3])
    follows_label = random.random(count) < np.where(split == "train", 0.95, 0.6)
    is_south = np.where(follows_label, labels, 1 - labels) == 1
    images = nn.functional.interpolate(torch.tensor(digits.images[:, None] / 16).float(), 16, mode="bilinear")
    images = nn.functional.pad(images, (4, 4, 4, 4))
    images += torch.tensor(random.normal(0, 0.1, images.shape)).float()
    images[is_south, :, :4, :4] = 1
    columns = {"hospital": np.where(is_south, "South", "North"), "sex": random.choice(["female", "male"], count)}
    return Scans(images, torch.tensor(labels)), pd.DataFrame({"label": labels, "split": split, **columns})


def train(rows: Dataset) -> Net:
    torch.manual_seed(0)
    network = Net()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.002)
    for _ in range(20):
        for images, labels in DataLoader(rows, batch_size=32, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images), labels).backward()
            optimizer.step()
    return network.eval()


dataset, table = make_scans()
net = train(Subset(dataset, table.index[table["split"] == "train"].tolist()))
