import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")

embedding = nn.Embedding(10, 4, padding_idx=0).to(device)
encoder = nn.GRU(4, 6, batch_first=True).to(device)

tokens = torch.tensor([[4, 7, 2], [5, 1, 0]], device=device)
lengths = (tokens != 0).sum(dim=1)
packed = pack_padded_sequence(embedding(tokens), lengths.cpu(), batch_first=True)
_, summary = encoder(packed)
print(summary.shape)
