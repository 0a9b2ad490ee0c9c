import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

critic = nn.Linear(3, 1).to(device)
states = torch.ones(2, 3, device=device)
rewards = torch.FloatTensor([1.0, 0.5], device=device)
advantage = rewards - critic(states).squeeze(1)
print(advantage.shape)
