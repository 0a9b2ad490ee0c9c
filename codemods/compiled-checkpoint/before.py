import torch
from torch import nn

torch.manual_seed(0)
trained = torch.compile(nn.Linear(4, 2))
torch.save(trained.state_dict(), "weights.pt")

model = nn.Linear(4, 2)
model.load_state_dict(torch.load("weights.pt", map_location="cpu"))
print(model.bias.tolist())
