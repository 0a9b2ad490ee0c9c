"""Tries to break a rewrite that has cured its bug, by running what else the rewrite touches.

Challenges go by the syntax tree, so they do not share the analysis's belief that a value has no
other kind or use. Start at `challenger`, which runs each one and words what it finds.

A challenge is a `Path` (`paths`): statements in one order in which they may run.

- Finding paths through the later uses: `path_finder` walks branches, loops and calls, and
  `path_extension` adds one statement. They ask `statement_uses` what can be run of it, `aliases`
  what shares memory, `escapes` who else can reach a value, and `bug_reach` whether a run fails.
- The other challenges: `other_kinds` with `evident_kinds`, `module_operations` with `holders`,
  `device_definitions` and `unseen_moves`.
- Writing a path as a job for the worker: `script` and `step_writer`.
"""

from devfix.verify.challenges.challenger import Challenger, Objection

__all__ = ["Challenger", "Objection"]
