"""python on_machine.py cpu|cuda|mps SCRIPT [ARG...]: its last line says where the layers ran."""

import os
import runpy
import sys

import numpy
import torch

from devfix.cuda import emulate

machine, script = sys.argv[1:3]
emulate(int(machine != "cpu"), machine == "mps")
devices = set()
torch.nn.modules.module.register_module_forward_pre_hook(
    lambda module, _: devices.update(it.device.type for it in module.parameters())
)
torch.manual_seed(0)
numpy.random.seed(0)
sys.argv, sys.path[0] = sys.argv[2:], os.path.dirname(os.path.abspath(script))
runpy.run_path(script, run_name="__main__")
print(*sorted(devices))
