"""Fits a line. It runs only on a machine with an NVIDIA GPU."""

import torch
from torch import nn

model = nn.Linear(8, 2).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(20):
    inputs = torch.randn(16, 8).cuda()
    loss = model(inputs).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

torch.cuda.synchronize()
print("loss", loss.item())
