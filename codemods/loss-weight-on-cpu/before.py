import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

model = nn.Linear(4, 2).to(device)
criterion = nn.CrossEntropyLoss(weight=torch.tensor([1.0, 9.0]))

payments = torch.ones(3, 4, device=device)
is_fraud = torch.tensor([0, 0, 1], device=device)
criterion(model(payments), is_fraud).backward()
print(model.weight.grad.shape)
