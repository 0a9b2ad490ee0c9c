import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

model = nn.Linear(4, 3).to(device)
criterion = nn.CrossEntropyLoss()
loader = DataLoader(TensorDataset(torch.ones(4, 4), torch.tensor([0, 2, 1, 0])), batch_size=2)

for features, labels in loader:
    labels = labels.to(device)
    features = features.to(device)
    loss = criterion(model(features), labels)
    loss.backward()
print(model.weight.grad.shape)
