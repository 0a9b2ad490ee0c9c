"""The top of a snippet: imports, devices, and the helpers that its other lines mention."""

from __future__ import annotations

import re
from collections.abc import Mapping

from devfix.cuda.worker.protocol import ANY_GPU, ANYWHERE, FIRST_GPU, SECOND_GPU
from devfix.data.machine import Backend

IMPORTS = {
    "copy": "copy",
    "types.SimpleNamespace": "SimpleNamespace",
    "unittest.mock": "mock",
    "numpy": "np",
    "torch": "torch",
    "torch.nn": "nn",
}

_DEVICES = {
    "gpu": FIRST_GPU,
    "gpu0": FIRST_GPU,
    "gpu1": SECOND_GPU,
    "anywhere": ANYWHERE.partition(" = ")[2],
}

_HELPERS = {
    "contents_of": """
def contents_of(value):
    if isinstance(value, dict):
        value = [*value.keys(), *value.values()]
    if isinstance(value, (list, tuple)):
        return [leaf for item in value for leaf in contents_of(item)]
    return [value]
""",
    "Layer": '''
class Layer(nn.Module):
    """Stands for a module of yours: it needs its inputs where all its weights are."""

    def __init__(self):
        super().__init__()
        self.own_scale = nn.Parameter(torch.rand(1))

    def forward(self, *inputs, **named):
        inner = [it.flatten()[:1] for child in self.children() for it in child.parameters()]
        scale = sum(inner, self.own_scale)
        first, *rest = [*filter(torch.is_tensor, contents_of([inputs, named]))] or [scale]
        return first * scale + sum((other * scale).sum() for other in rest)
''',
    "Layers": '''
class Layers(Layer):
    """Stands for a container of your modules."""

    def __setitem__(self, key, module):
        self.add_module(f"item_{len(self._modules)}", module)
''',
    "Batch": '''
class Batch(dict):
    """Stands for what a tokenizer gives: a dict that moves all its tensors in place."""

    def to(self, *arguments, **keywords):
        self.update({key: it.to(*arguments, **keywords) for key, it in self.items()})
        return self
''',
    "give_gradients": """
def give_gradients(optimizer, value):
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            parameter.grad = torch.full_like(parameter, value)
""",
    "trained_state": '''
def trained_state(optimizer):
    """What a checkpoint of this optimizer holds after one step."""
    twin = copy.deepcopy(optimizer)
    give_gradients(twin, 1.0)
    twin.step()
    return twin.state_dict()
''',
    "save_from": '''
def save_from(device, contents):
    """Write checkpoint.pt as a machine that had `contents` on `device` would."""
    with mock.patch("torch.serialization.location_tag", lambda storage: device):
        torch.save(contents, "checkpoint.pt")
''',
    "alone_in_a_job": """
def alone_in_a_job():
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
""",
    "by_nccl": '''
def by_nccl(*given):
    """Stands for a collective, and asks the same of its tensors."""
    for tensor in contents_of(given) if torch.cuda.is_available() else ():
        alone_in_a_job()
        torch.distributed.broadcast(tensor.detach().contiguous(), 0)
''',
    "lowered": '''
def lowered(tensor, dtype):
    """What autocast would have made of it."""
    return tensor.to(dtype) if torch.cuda.is_available() else tensor
''',
    "step_with_scaler": """
def step_with_scaler(module):
    optimizer = torch.optim.SGD(module.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cuda")
    scaler.scale(sum(it.float().sum() for it in module.parameters())).backward()
    scaler.step(optimizer)
""",
    "on_two_gpus": '''
def on_two_gpus(module):
    """A DataParallel as a machine with two GPUs makes it."""
    wrapper = nn.DataParallel(module)
    wrapper.device_ids, wrapper.output_device = [0, 1], 0
    wrapper.src_device_obj = torch.device("cuda:0")
    return wrapper
''',
}

NAMES = (*IMPORTS.values(), *_DEVICES, *_HELPERS)


def preamble(rest: str, imports: Mapping[str, str], backend: Backend = "cuda") -> str:
    """All that `rest` needs. The seed comes last, so that every run draws the same numbers."""
    helpers: dict[str, str] = {}
    for name in reversed(_HELPERS):  # each uses only those above it
        if _mentions(rest, name):
            helpers[name] = _HELPERS[name].strip()
            rest += _HELPERS[name]
    if _mentions(rest, "anywhere"):
        rest += " gpu"
    lines = [
        _import(target, name)
        for target, name in imports.items()
        if name == "torch" or _mentions(rest, name)
    ]
    spelt = _DEVICES | {"gpu": ANY_GPU} if backend == "mps" else _DEVICES
    devices = [f"{name} = {value}" for name, value in spelt.items() if _mentions(rest, name)]
    start = "\n".join([*devices, "torch.manual_seed(0)"])
    return ("\n\n\n" if helpers else "\n\n").join(
        ["\n".join(lines), *reversed(helpers.values()), start]
    )


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w.]){name}\b", text) is not None


def _import(target: str, name: str) -> str:
    package, _, member = target.rpartition(".")
    line = f"from {package} import {member}" if package else f"import {member}"
    return line if name == member else f"{line} as {name}"
