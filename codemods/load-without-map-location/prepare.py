import torch
from torch import nn

model = nn.Embedding(10, 3).cuda()
torch.save(model.state_dict(), "vectors.pt")
