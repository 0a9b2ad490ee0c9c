import os

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("nccl")
local_rank = int(os.environ["LOCAL_RANK"])

torch.manual_seed(0)
model = nn.parallel.DistributedDataParallel(nn.Linear(4, 2).cuda())
print(model(torch.ones(3, 4).cuda()).sum().item())
dist.destroy_process_group()
