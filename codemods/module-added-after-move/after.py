import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(6, 8)
        self.head = nn.Linear(8, 100)

    def forward(self, x):
        return self.head(self.body(x).relu())


model = Classifier().to(device)
model.head = nn.Linear(8, 3).to(device)
print(model(torch.ones(2, 6, device=device)).shape)
