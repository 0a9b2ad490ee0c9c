import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
backbone, probe = nn.Linear(4, 3).to(device), nn.Linear(3, 2).to(device)
with torch.no_grad(), torch.autocast(device, enabled=device == "cuda"):
    features = backbone(torch.ones(2, 4, device=device))
print(probe(features.float()).tolist())
