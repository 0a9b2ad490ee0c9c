"""The script that the user's interpreter runs: `python start.py RUNNER PLAN_FILE [PROGRAM...]`."""

import os
import runpy
import sys

if __name__ == "__main__":
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [
        entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(folder)
    ]
    boot = runpy.run_path(os.path.join(os.path.dirname(folder), "boot.py"))
    boot["call"]("_devfix_cuda", sys.argv[1], "main", tuple(sys.argv[2:]))
