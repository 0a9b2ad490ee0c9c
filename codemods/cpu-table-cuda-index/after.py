import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def smooth_targets(labels, classes, smoothing=0.1):
    one_hot = torch.eye(classes, device=labels.device)[labels]
    return one_hot * (1 - smoothing) + smoothing / classes


labels = torch.tensor([2, 0, 1], device=device)
print(smooth_targets(labels, 4).argmax(dim=1).tolist())
