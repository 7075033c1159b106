"""Learning-speed aware sampling in a plain PyTorch loop, on scikit-learn's 8×8 digits. It takes a few seconds.

Three things differ from ordinary SimCLR: the sampler, the row indices in each batch, and the call to `update`.
"""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from unskew.objectives import NTXent
from unskew.sampling import LearningSpeedSampler, learning_speeds

EPOCHS = 12
TEMPERATURE = 0.5


def view(images: torch.Tensor) -> torch.Tensor:
    """Return a randomly augmented view. Put your own augmentation here."""
    return nn.functional.dropout(images, 0.2) + 0.1 * torch.randn_like(images)


torch.manual_seed(0)
digits = load_digits()
images = torch.tensor(digits.data, dtype=torch.float32) / 16

sampler = LearningSpeedSampler(len(images), warmup_epochs=4, update_every=1)
loader = DataLoader(TensorDataset(torch.arange(len(images)), images), batch_size=128, sampler=sampler)
model = nn.Sequential(nn.Linear(64, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 32))
objective = NTXent(TEMPERATURE)
optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)

for epoch in range(EPOCHS):
    total = 0.0
    for rows, batch in loader:
        first, second = model(view(batch)), model(view(batch))
        loss = objective(first, second, rows)  # with `rows`, an image drawn twice is not its own negative
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        sampler.update(rows, learning_speeds(first, second, TEMPERATURE))
        total += loss.item() * len(rows)
    print(f"epoch {epoch + 1:2}  loss {total / len(images):.3f}  effective size {sampler.effective_size:.0%}")

shares = torch.bincount(torch.tensor(digits.target), weights=sampler.probabilities)
print("Share of the draws by digit:", "  ".join(f"{digit}: {share:.0%}" for digit, share in enumerate(shares)))
