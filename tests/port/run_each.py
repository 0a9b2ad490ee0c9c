"""python run_each.py FOLDER...: runs each `main.py`, and writes its output to `printed.txt`.

The last line there names the devices of the layers that ran, or else the error.
"""

import os
import runpy
import sys
import traceback

import numpy
import torch


def run(folder):
    called = set()
    torch.nn.modules.module.register_module_forward_pre_hook(lambda module, _: called.add(module))
    torch.manual_seed(0)
    numpy.random.seed(0)
    os.chdir(folder)
    sys.argv, sys.path[0] = ["main.py"], folder
    with open("printed.txt", "w") as sys.stdout:
        try:
            runpy.run_path("main.py", run_name="__main__")
            print(*{it.device.type for module in called for it in module.parameters()})
        except BaseException:
            print(traceback.format_exc())


torch.optim.SGD([torch.ones(1)]).step()  # the first optimizer imports much of torch
for folder in sys.argv[1:]:
    if not os.fork():
        run(folder)
        os._exit(0)
    os.wait()
