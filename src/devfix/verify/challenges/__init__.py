"""Attempts to break a rewrite that has cured its bug.

They go by the syntax tree and the witness, and so do not share the analysis's belief that a value
has no other use.
"""

from devfix.verify.challenges.objections import Objection, first_objection

__all__ = ["Objection", "first_objection"]
