import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Linear(8, 2)
        self.decoder = nn.Linear(2, 8)

    def forward(self, x):
        return self.decoder(self.encoder(x))


model = nn.DataParallel(Autoencoder().to(device))
codes = torch.zeros(4, 2, device=device)
print(model.module.decoder(codes).shape)
