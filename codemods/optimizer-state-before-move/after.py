import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

model = nn.Linear(3, 1)
optimizer = torch.optim.AdamW(model.parameters())

checkpoint = torch.load("last.pt", map_location="cpu")
model.load_state_dict(checkpoint["model"])
model.to(device)
optimizer.load_state_dict(checkpoint["optimizer"])

model(torch.ones(2, 3, device=device)).sum().backward()
optimizer.step()
print("resumed")
