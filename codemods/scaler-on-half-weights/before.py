import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
model = nn.Linear(4, 2).to(device)
if device == "cuda":
    model.half()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler(device, enabled=device == "cuda")
with torch.autocast(device, enabled=device == "cuda"):
    loss = model(torch.ones(3, 4, device=device)).mean()
scaler.scale(loss).backward()
scaler.step(optimizer)
print(loss.item())
