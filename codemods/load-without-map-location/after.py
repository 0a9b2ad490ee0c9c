import torch
from torch import nn

vectors = nn.Embedding(10, 3)
vectors.load_state_dict(torch.load("vectors.pt", map_location="cpu"))
print(vectors(torch.tensor([1, 4])).shape)
