import os

import torch

node_rank = int(os.environ.get("NODE_RANK", 1))
local_rank = int(os.environ["LOCAL_RANK"])
rank = node_rank * int(os.environ["LOCAL_WORLD_SIZE"]) + local_rank

device = torch.device("cuda", local_rank)
print(torch.arange(8)[rank::4].to(device).sum().item())
