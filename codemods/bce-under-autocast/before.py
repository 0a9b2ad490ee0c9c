import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 1), nn.Sigmoid()).to(device)
criterion = nn.BCELoss()
inputs, labels = torch.ones(3, 4, device=device), torch.ones(3, 1, device=device)
with torch.autocast(device, enabled=device == "cuda"):
    chances = model(inputs)
    loss = criterion(chances, labels)
print(loss.item())
