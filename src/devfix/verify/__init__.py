"""Check a rewrite by running the user's own statements, before and after it, on CUDA."""

from devfix.verify.process import interpreter, why_no_python
from devfix.verify.verifier import Rewrite, Verifier

__all__ = ["Rewrite", "Verifier", "interpreter", "why_no_python"]
