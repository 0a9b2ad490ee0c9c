import torch
from torch import nn

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class ColourHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean = torch.tensor([0.48, 0.46, 0.41])
        self.linear = nn.Linear(3, 2)

    def forward(self, pixels):
        return self.linear(pixels - self.mean)


model = ColourHead().to(device)
print(model(torch.ones(5, 3, device=device)).shape)
