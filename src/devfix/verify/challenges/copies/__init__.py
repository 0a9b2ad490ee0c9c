"""On the CPU a move gives the tensor itself, and on a GPU a copy. Finds the code that can tell.

It reads the project's functions, which no snippet may run, and so can only leave a doubt.
"""

from devfix.verify.challenges.copies.entries import first_doubt

__all__ = ["first_doubt"]
