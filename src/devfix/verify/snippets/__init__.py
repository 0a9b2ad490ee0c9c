"""Writes the user's statements out as programs that run none of the project's own code.

Start at `slices`, which makes the worker's job. Each of its three bodies has a `writer`, which
copies statements. `expressions`, `calls` and `variables` copy what is in them, and are the guard:
what the worker's vocabulary does not list becomes a stand-in. The bodies share one `namespace` of
names and stand-ins, and one `preamble` of imports and helpers. `coverage` finds a change that the
rewritten body has left out.
"""
