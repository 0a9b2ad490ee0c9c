import torch

device = "mps" if torch.backends.mps.is_available() else "cpu"

votes = torch.tensor([2, 0, 2, 1], device=device)
print(torch.mode(votes).values.item())
