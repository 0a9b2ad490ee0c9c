"""On the `PYTHONPATH` of a held program, so that each Python that it starts joins its layer.

Any release of Python may read this file.
"""

import os
import sys


def _join(here):  # type: (str) -> None
    folder = os.environ.get("DEVFIX_LAYER", "")
    if not os.path.isdir(folder):
        return
    if sys.version_info[:2] < _OLDEST:
        import json

        with open(os.path.join(folder, "commands"), "a") as notes:
            notes.write(json.dumps([sys.executable, False]) + "\n")
        return
    import runpy

    boot = os.path.join(os.path.dirname(os.path.dirname(here)), "boot.py")
    runpy.run_path(boot, {"CALL": ("_devfix_cuda", "layer.entering", "join", (folder,))})


def _give_way():  # type: () -> None
    """The environment may have a `sitecustomize` of its own."""
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = this


_OLDEST = (3, 10)

if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
    _join(_here)
    _give_way()
