"""CPU time of a training step under `devfix run`, as a ratio to plain `python` on the CPU.

Then the same for single calls on 8 by 8 tensors, where emulation's own cost is nearly all.

Usage: python benchmarks/emulation/speed.py
"""

import json
import statistics
import subprocess
import sys
import time
import timeit

ROUNDS = 3
CALLS = ("x.shape", "x[0]", "x + y", "nn.functional.linear(x, y)", "x.to(device)")
CALLS += ("torch.zeros(3, device=device)", "torch.rand(3, device=device)")


def measure():
    import torch
    from torch import nn

    torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() and "--gpu" in sys.argv else "cpu"
    mlp = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    convolutions = [nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 32, 3, padding=1)]
    convolutions += [nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)]
    times = {}
    for name, layers, shape, steps in (
        ("MLP 64-128-128-10", mlp, (64,), 600),
        ("two convolutions on 3x32x32", convolutions, (3, 32, 32), 60),
    ):
        model = nn.Sequential(*layers).to(device)
        optimizer = torch.optim.Adam(model.parameters())
        inputs, labels = torch.randn(32, *shape), torch.randint(10, (32,))
        costs = []
        for _ in range(steps):
            start = time.process_time()
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            costs.append(time.process_time() - start)
        times[name] = statistics.mean(costs[steps // 10 :])
    x, y = torch.ones(2, 8, 8, device=device)
    names = {"torch": torch, "nn": nn, "x": x, "y": y, "device": device}
    for call in CALLS:
        times[call] = min(timeit.repeat(call, globals=names, number=2000)) / 2000
    print(json.dumps(times))


def main():
    commands = {
        "plain": [sys.executable, __file__, "--measure"],
        "traced": [sys.executable, "-m", "devfix", "run", "--python", sys.executable],
    }
    commands["traced"] += [__file__, "--measure", "--gpu"]
    rounds = [
        {kind: json.loads(subprocess.check_output(command)) for kind, command in commands.items()}
        for _ in range(ROUNDS)
    ]
    for name in rounds[0]["plain"]:
        plain, traced = (statistics.median(r[kind][name] for r in rounds) for kind in commands)
        print(f"{name}: {plain * 1e6:.1f} µs plain, {traced * 1e6:.1f} µs, {traced / plain:.2f}x")


if __name__ == "__main__":
    measure() if "--measure" in sys.argv else main()
