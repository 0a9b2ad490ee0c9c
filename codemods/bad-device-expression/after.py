import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

scorer = nn.Linear(5, 1).to(device)
features = torch.ones(3, 5, device=device)
print(scorer(features).shape)
