"""`%load_ext devfix`: explain a cell's device error, and check the code in force with `%devfix`.

It reads the kernel's history. It changes nothing, and runs nothing.
"""

from devfix.ipython.session import load, unload

__all__ = ["load", "unload"]
