"""Where this package's own files are. This file imports no torch."""

import os

# With a separator at its end, to be tested for as a prefix.
PACKAGE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "")
BOOT = os.path.join(PACKAGE, "boot.py")
# The folder that holds `sitecustomize.py`.
STARTUP = os.path.join(PACKAGE, "startup")
# The script that a traced program is started by.
START = os.path.join(PACKAGE, "trace", "start.py")
