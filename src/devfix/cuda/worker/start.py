"""The worker's entry point, run as a script because devfix may not be installed where it runs."""

import importlib
import json
import os
import sys
from types import ModuleType


def main() -> None:
    # Replies keep the pipe to themselves: whatever torch prints goes to standard error.
    replies = os.fdopen(os.dup(1), "w", encoding="utf-8", buffering=1)
    os.dup2(2, 1)
    del sys.path[0]
    memory, mark = sys.argv[1:]

    def reply(fields: object) -> None:
        print(mark + json.dumps(fields), file=replies)

    try:
        import torch  # noqa: F401
    except Exception as error:
        reply({"no_torch": f"{type(error).__name__}: {error}"})
        return
    # A bare package in place of `devfix`, whose own imports this interpreter may lack.
    root = sys.modules["_devfix"] = ModuleType("_devfix")
    root.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))]
    if reason := importlib.import_module("_devfix.cuda").too_old_torch():
        reply({"old_torch": reason})
        return
    importlib.import_module("_devfix.cuda.worker.serve").serve(sys.stdin, reply, int(memory))


if __name__ == "__main__":
    main()
