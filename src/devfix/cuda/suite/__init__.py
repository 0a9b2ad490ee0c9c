"""Emulation and promotion as plugins of pytest, which this package alone imports.

A run for `devfix test` reports these events besides those of `trace`:

- "started": the plugins are in place; the project's root.
- "begun", "tested": a test, and then its outcome, its faults and the functions that it reached.
- "imported": the faults that were met while a file of tests was imported.
- "uncollected": a file of tests could not be imported.
- "hung": the time limit stopped a test.
- "finished": a session has ended; the files of the library that it imported.
"""
