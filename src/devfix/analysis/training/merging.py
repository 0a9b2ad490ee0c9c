"""Whether a file gets this reading, and which of its facts are news."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from devfix.analysis.devices.run import Entry, Observations
from devfix.analysis.devices.signs import is_script
from devfix.analysis.index.file import File
from devfix.analysis.training import compiled
from devfix.analysis.training.run import TRAINING_NAMES
from devfix.data import facts
from devfix.data.grades import stands

_OWN_FACTS = (
    *(facts.InCollective, facts.Strided, facts.SharedGpu, facts.GlobalRank, facts.MisplacedReplica),
    *(facts.BannedByAutocast, facts.HalfOverflow, facts.HalfWrite, facts.BfloatToNumpy),
    *(facts.MixedOperands, facts.HalfWeights, facts.CompiledKeys),
)


def _is_concerned(file: File) -> bool:
    may_convert = file.mentions("bfloat16") and file.mentions("numpy")
    return (
        may_convert
        or file.mentions(*TRAINING_NAMES)
        or (file.mentions("compile") and file.calls("torch.compile"))
    )


def is_wanted(observed: Observations) -> bool:
    reading, checkpoints = observed.reading, observed.checkpoints
    imported = filter(None, map(reading.project.file, reading.imports))
    return (
        _is_concerned(reading.file)
        or (is_script(reading.file) and any(map(_is_concerned, imported)))
        or any(compiled.holds_compiled(saved.contents) for saved in checkpoints.saves_elsewhere)
    )


def own_facts(entries: Sequence[Entry]) -> Iterator[facts.Fact]:
    settled = (settle() for entry in entries for settle in entry.pending)
    return (it for it in settled if isinstance(it, _OWN_FACTS) and stands(it.basis))


def merged(others: Sequence[facts.Fact], own: Sequence[facts.Fact]) -> list[facts.Fact]:
    """What follows from a module that DDP was given on the CPU is no bug of its own."""
    wrappings = {it.site.node for it in own if isinstance(it, facts.MisplacedReplica)}

    def is_echo(fact: facts.Fact) -> bool:
        steps = facts.history(fact) if isinstance(fact, facts.Clash) else []
        return bool(steps) and steps[0].site.node in wrappings

    return [*(it for it in others if not is_echo(it)), *own]


def note_keys(observed: Observations, own: Observations) -> None:
    """Other files learn from `observed` what this one saves."""
    seen = {it.span: it for it in own.checkpoints.saves if compiled.holds_compiled(it.contents)}
    saves = observed.checkpoints.saves
    saves[:] = [compiled.with_keys(it, seen[it.span]) if it.span in seen else it for it in saves]
