import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

policy = nn.Linear(4, 2).to(device)
observation = torch.tensor([[0.1, 0.0, -0.2, 0.3]]).to(device)
print(policy(observation).shape)
