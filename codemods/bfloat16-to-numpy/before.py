import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
model = nn.Linear(4, 2).to(device)
with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
    logits = model(torch.ones(3, 4, device=device))
print(logits.cpu().numpy().argmax(1))
