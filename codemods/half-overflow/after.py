import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
score = nn.Linear(4, 3).to(device)
is_padding = torch.tensor([False, False, True], device=device)
with torch.autocast(device, enabled=device == "cuda"):
    scores = score(torch.ones(2, 4, device=device))
    weights = scores.masked_fill(is_padding, max(-1e9, torch.finfo(scores.dtype).min)).softmax(-1)
print(weights.tolist())
