import numpy as np
import torch

device = "mps" if torch.backends.mps.is_available() else "cpu"

readings = np.linspace(0.0, 1.0, 5)
signal = torch.from_numpy(readings).float().to(device)
print(signal.sum().item())
