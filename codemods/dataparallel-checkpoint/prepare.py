import torch
from torch import nn

model = nn.DataParallel(nn.Linear(3, 2).cuda())
torch.save(model, "tagger.pt")
