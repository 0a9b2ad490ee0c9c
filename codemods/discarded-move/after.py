import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

model = nn.Linear(4, 3)
model.to(device)

for (images,) in DataLoader(TensorDataset(torch.ones(6, 4)), batch_size=3):
    images = images.to(device)
    print(model(images).shape)
