import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Windows(Dataset):
    def __init__(self):
        self.signal = torch.linspace(0, 1, 32)

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.signal[index * 8 : index * 8 + 8]


model = nn.Linear(8, 1).to(device)
for windows in DataLoader(Windows(), batch_size=2, pin_memory=True):
    windows = windows.to(device)
    print(model(windows).shape)
