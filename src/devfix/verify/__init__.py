"""Checks a rewrite by running the user's own statements, before and after it, on CUDA.

`verifier` is the way in, and `prover` takes one rewrite through these parts:

- `source` finds the statements, `snippets` copies them, `standins` makes up the values that they
  lack, and `scenarios` adds what makes each sort of bug show.
- `worker` has them run in another process (`devfix.cuda.worker`), under the Python that
  `interpreters` finds. `errors` recognises what they raise.
- If the bug is cured, `challenges` runs the value's other kinds and uses, and `doubts` reads the
  code that may not be run.

The words that all of them use:

- A *stop* is a point on a value's way from the bug's cause to its failure. The finding's `Witness`
  lists them, and together they are the *trail*. An *aside* is a stop at a further failing use.
- A *visit* is one statement, with its stops. The *route* is the visits that a snippet holds.
- The *baseline* is the original snippet, run with every request for a device getting the CPU.
- A *frame* names a function, and a *path* a variable or attribute, such as "self.table". The
  class `Path` of `challenges` is another thing: one way through the statements.
"""

from devfix.verify.interpreters import interpreter, why_no_python
from devfix.verify.prover import Rewrite
from devfix.verify.verifier import Verifier

__all__ = ["Rewrite", "Verifier", "interpreter", "why_no_python"]
