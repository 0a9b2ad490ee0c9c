import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Residual(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.blocks = [nn.Linear(width, width) for _ in range(depth)]

    def forward(self, x):
        for block in self.blocks:
            x = x + block(x).relu()
        return x


model = Residual(4, 3).to(device)
print(model(torch.ones(2, 4, device=device)).shape)
