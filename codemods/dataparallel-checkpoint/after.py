import torch

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

tagger = torch.load("tagger.pt", map_location=device, weights_only=False)
if isinstance(tagger, torch.nn.DataParallel):
    tagger = tagger.module
print(tagger(torch.ones(4, 3, device=device)).shape)
