import os

import torch
import torch.distributed as dist

device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("nccl")

seen = torch.tensor([128.0])
dist.all_reduce(seen)
print(seen.item())
dist.destroy_process_group()
