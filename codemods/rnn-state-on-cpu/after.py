import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(1, 5, batch_first=True)
        self.out = nn.Linear(5, 1)

    def forward(self, series):
        hidden = torch.zeros(1, series.size(0), 5, device=series.device)
        steps, _ = self.gru(series, hidden)
        return self.out(steps[:, -1])


model = Forecaster().to(device)
print(model(torch.ones(2, 7, 1, device=device)).shape)
