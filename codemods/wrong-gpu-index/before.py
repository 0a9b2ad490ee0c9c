import torch
from torch import nn

device = torch.device("cuda:1" if torch.cuda.device_count() > 1 else "cuda:0")

model = nn.Linear(4, 2).to(device)
scores = model(torch.ones(3, 4, device=device))
prior = torch.tensor([0.3, 0.7]).cuda()
print((scores + prior.log()).shape)
