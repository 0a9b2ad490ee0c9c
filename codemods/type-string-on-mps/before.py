import torch

device = "mps" if torch.backends.mps.is_available() else "cpu"

scores = torch.tensor([0.5, 1.5, 2.5], device=device)
keep = torch.tensor([True, False, True])
print((scores * keep.type(scores.type())).sum().item())
