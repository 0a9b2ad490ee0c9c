"""Reads the user's code: the statements that a witness points at, and what their names mean.

- `versions` has a file before and after a rewrite, and `visits` one statement of it.
- `route` orders a snippet's statements, once `missing_stops` has completed the trail.
- `binding`, `flow`, `statements`, `arguments` and `gpu_only` answer questions about a statement.
- `project` finds the files that imports connect with a rewritten one.
"""
