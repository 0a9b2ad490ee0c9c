import torch
from torch import nn

torch.manual_seed(0)
trained = torch.compile(nn.Linear(4, 2))
torch.save(trained.state_dict(), "weights.pt")

model = nn.Linear(4, 2)
getattr(model, "_orig_mod", model).load_state_dict({key.removeprefix("_orig_mod."): value for key, value in torch.load("weights.pt", map_location="cpu").items()})
print(model.bias.tolist())
