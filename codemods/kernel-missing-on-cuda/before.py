import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

edges = torch.tensor([[0, 1, 1], [1, 0, 1], [1, 1, 0]], device=device)
paths = edges @ edges
print(paths.tolist())
