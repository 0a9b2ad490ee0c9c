"""The plugin that `devfix test` gives to pytest. The interpreter need not have devfix."""

import os
import runpy
import sys
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_BOOT = os.path.join(os.path.dirname(os.path.dirname(_HERE)), "boot.py")

# On import, since another plugin may import the library.
runpy.run_path(_BOOT, {"CALL": ("_devfix_cuda", "suite.recording", "prepare", ())})


def pytest_load_initial_conftests(early_config: Any) -> None:
    sys.modules["_devfix_cuda.suite.recording"].register(early_config)
