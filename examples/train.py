"""Trains a small classifier. It runs on a laptop, and has three bugs that show on a GPU."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def smoothed_loss(logits, targets, classes):
    one_hot = torch.eye(classes)[targets]
    smoothed = one_hot * 0.9 + 0.1 / classes
    return -(smoothed * logits.log_softmax(1)).sum(1).mean()


points = torch.randn(256, 8)
loader = DataLoader(TensorDataset(points, points[:, :3].argmax(1)), batch_size=32)
model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3)).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

for epoch in range(3):
    for inputs, targets in loader:
        inputs.to(device)
        targets = targets.to(device)
        loss = smoothed_loss(model(inputs), targets, 3)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: loss {loss.item():.3f}")

sample = torch.randn(1, 8)
print("class", model(sample).argmax().item())
