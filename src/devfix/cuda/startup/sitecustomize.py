"""On the `PYTHONPATH` of a program, so that each Python that it starts joins its layer and its run.

Any release of Python may read this file.
"""

import os
import sys

_OLDEST = (3, 10)


def _call(here, module, argument):  # type: (str, str, str) -> None
    import runpy

    boot = os.path.join(os.path.dirname(here), "boot.py")
    runpy.run_path(boot, {"CALL": ("_devfix_cuda", module, "join", (argument,))})


def _join_layer(here):  # type: (str) -> None
    folder = os.environ.get("DEVFIX_LAYER", "")
    if not os.path.isdir(folder):
        return
    if sys.version_info[:2] >= _OLDEST:
        _call(here, "layer.entering", folder)
        return
    import json

    with open(os.path.join(folder, "commands"), "a") as notes:
        notes.write(json.dumps([sys.executable, False]) + "\n")


def _join_run(here):  # type: (str) -> None
    plan = os.environ.get("DEVFIX_PLAN", "")
    if not os.path.isfile(plan):
        return
    if sys.version_info[:2] >= _OLDEST:
        _call(here, "trace.joining", plan)
        return
    import json

    with open(plan) as text, open(json.load(text)["events"], "a") as events:
        events.write(json.dumps({"event": "escaped", "command": sys.executable}) + "\n")


def _give_way():  # type: () -> None
    """The environment may have a `sitecustomize` of its own."""
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError:
        sys.modules["sitecustomize"] = this


if __name__ == "sitecustomize":
    _here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
    _join_layer(_here)
    _join_run(_here)
    _give_way()
