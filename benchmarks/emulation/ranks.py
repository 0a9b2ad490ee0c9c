"""Wall time of a DDP job on two emulated ranks, as a ratio to the same job on plain gloo.

Usage: python benchmarks/emulation/ranks.py
"""

import os
import statistics
import subprocess
import sys
import time

ROUNDS = 3
TORCHRUN = ["--standalone", "--nproc_per_node", "2", __file__]
# The shape of a sample, and the number of steps.
JOBS = {"convolutions": ((3, 32, 32), 300), "MLP": ((64,), 2000)}


def train(name):
    import torch
    import torch.distributed as dist
    from torch import nn

    rank, has_gpu = int(os.environ["LOCAL_RANK"]), torch.cuda.is_available()
    device = torch.device("cuda", rank) if has_gpu else torch.device("cpu")
    dist.init_process_group("nccl" if has_gpu else "gloo")
    layers = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    if name == "convolutions":
        layers = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, padding=1)]
        layers += [nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
    optimizer = torch.optim.Adam(model.parameters())
    shape, steps = JOBS[name]
    inputs, labels = torch.randn(32, *shape), torch.randint(10, (32,))
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        dist.all_reduce(loss.detach())
    dist.destroy_process_group()
    time.sleep(0.2)  # a thread of gloo that frees a tensor while Python exits aborts the process


def seconds(*command):
    variables = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    start = time.perf_counter()
    ran = subprocess.run([sys.executable, "-m", *command], env=variables, capture_output=True)
    if ran.returncode:
        sys.exit(ran.stderr.decode())
    return time.perf_counter() - start


def main():
    emulated = ["devfix", "run", "--python", sys.executable, "torchrun"]
    for name in JOBS:
        rounds = [
            (seconds("torch.distributed.run", *TORCHRUN, name), seconds(*emulated, *TORCHRUN, name))
            for _ in range(ROUNDS)
        ]
        plain, traced = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name}: {plain:.1f} s on gloo, {traced:.1f} s emulated, {traced / plain:.2f}x")


if __name__ == "__main__":
    train(sys.argv[1]) if sys.argv[1:] else main()
