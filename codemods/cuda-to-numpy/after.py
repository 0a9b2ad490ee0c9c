import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

encoder = nn.Linear(6, 2).to(device)
points = encoder(torch.ones(5, 6, device=device))
coordinates = points.detach().cpu().numpy()
print(coordinates.shape)
