import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
expert = nn.Linear(4, 2).to(device)
inputs = torch.ones(3, 4, device=device)
chosen = torch.tensor([0, 2], device=device)
outputs = torch.zeros(3, 2, device=device)
with torch.autocast(device, enabled=device == "cuda"):
    outputs[chosen] = expert(inputs[chosen])
print(outputs.tolist())
