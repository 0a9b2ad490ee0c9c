import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def padding_mask(lengths, width):
    positions = torch.arange(width, device=lengths.device)
    return positions >= lengths.unsqueeze(1)


lengths = torch.tensor([3, 1], device=device)
print(padding_mask(lengths, 4).tolist())
