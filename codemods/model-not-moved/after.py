import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

online = nn.Linear(4, 2).to(device)
target = nn.Linear(4, 2).to(device)
target.load_state_dict(online.state_dict())

states = torch.ones(3, 4, device=device)
error = online(states) - target(states)
print(error.abs().max().item())
