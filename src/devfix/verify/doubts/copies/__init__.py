"""On the CPU a move gives the tensor itself, and on a GPU a copy. Finds the code that can tell.

From each of the `entry_points`, the `interpreter` follows objects through statements, `calls` and
the project's own `callees`. `memory` holds those objects, and `tracker` raises the doubts.
"""

from devfix.verify.doubts.copies.entry_points import first_doubt

__all__ = ["first_doubt"]
