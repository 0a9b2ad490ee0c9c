import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

batch = {"tokens": torch.tensor([[5, 2, 0]]), "mask": torch.tensor([[1, 1, 0]])}
batch = {key: item.to(device) for key, item in batch.items()}
print((batch["tokens"] * batch["mask"]).sum().item())
