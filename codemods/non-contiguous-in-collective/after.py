import os

import torch
import torch.distributed as dist

device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("nccl")

weight = torch.arange(6.0, device=device).reshape(2, 3)
parts = [torch.empty(3, 2, device=device) for _ in range(dist.get_world_size())]
dist.all_gather(parts, weight.t().contiguous())
print(parts[0].tolist())
dist.destroy_process_group()
