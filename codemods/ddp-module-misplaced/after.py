import os

import torch
import torch.distributed as dist
from torch import nn

local_rank = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(local_rank)
dist.init_process_group("nccl")

torch.manual_seed(0)
model = nn.Linear(4, 2)
model = nn.parallel.DistributedDataParallel(model.to(local_rank), device_ids=[local_rank])
print(model(torch.ones(3, 4)).sum().item())
dist.destroy_process_group()
