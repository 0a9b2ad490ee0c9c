"""A private layer over the file system: a program reads back what it writes, and nothing lasts.

All of a layer's state is in one folder, so that every process of the program shares it:

- `entering.enter(folder)`, in the program's interpreter, makes an empty folder the layer.
- `held.held_back(folder)`, afterwards and outside, tells what the program would have changed.
- Removing the folder drops the layer. Other files in it are the caller's, and are written for real.

Only the standard library is imported. Importing this package patches nothing.
"""

import os

SUPPORTED = os.name == "posix"
