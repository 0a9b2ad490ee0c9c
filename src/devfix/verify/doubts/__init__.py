"""Reads the user's functions, which no snippet may run, for ways in which a rewrite may harm them.

What it finds is a *doubt*: a sentence that leaves the proof unverified. It never refutes.

- `copies`: a move now makes a copy, and some code can tell it from the original.
- `buffers`: an attribute becomes a buffer, and some code treats it as it was.
- `datasets`: samples stay on the CPU, and some code reads one without the loader.
- `leftovers`: code that the rewrite leaves alone depends on what it changes.
"""

from __future__ import annotations

from collections.abc import Iterator

from devfix.data.findings import Witness
from devfix.verify.challenges.device_definitions import respells_device
from devfix.verify.doubts import buffers, copies, datasets, leftovers
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.snippets.slices import Slice
from devfix.verify.source.project import Project
from devfix.verify.source.route import up_to_failure

_SCENARIOS_THAT_MOVE = ("operation", "placed", "resume")


def doubts(
    witness: Witness, cure: Slice, vocabulary: Vocabulary, project: Project
) -> Iterator[str]:
    route = cure.after
    yield from leftovers.doubts(route)
    yield from buffers.doubts(witness, route, project)
    if respells_device(up_to_failure(route, witness)):
        yield from leftovers.old_spellings(route[0])
    elif witness.scenario == "loader":
        yield from datasets.doubts(route, project)
    elif witness.scenario in _SCENARIOS_THAT_MOVE and witness.machine and not witness.moves_nothing:
        yield from filter(None, [copies.first_doubt(witness, route, project, vocabulary)])
