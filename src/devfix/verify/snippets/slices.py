"""Makes the worker's job for one rewrite out of its witness and its patches."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from devfix.analysis.index.syntax import last_name
from devfix.cuda.worker.protocol import Job, StandIn
from devfix.data.code import Code
from devfix.data.edits import Patch
from devfix.data.findings import Witness
from devfix.data.known import CPU
from devfix.verify.scenarios import SCENARIOS
from devfix.verify.scenarios.checkpoint import saving
from devfix.verify.scenarios.gpu_only import GpuOnly
from devfix.verify.snippets.coverage import first_unrun_change
from devfix.verify.snippets.expressions import SharedChoices
from devfix.verify.snippets.namespace import Namespace, Vocabulary
from devfix.verify.snippets.preamble import preamble
from devfix.verify.snippets.writer import SnippetWriter, Variant
from devfix.verify.source import binding
from devfix.verify.source.arguments import receiving_parameter
from devfix.verify.source.gpu_only import needs_gpu
from devfix.verify.source.missing_stops import with_missing_stops
from devfix.verify.source.route import route
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Frame, Visit


@dataclass(frozen=True)
class Slice:
    """The statements that show one bug, before and after its rewrite, as a job for the worker."""

    job: Job
    stand_in_fails: bool
    # Why a failure of the rewritten snippet, or a pass of the original, would prove nothing.
    gap: str | None
    # The place of a change that the rewritten snippet leaves out.
    unrun_change: str | None
    # What the rewrite takes its device from, if the analysis did not find where that is.
    unplaced: str | None
    # The value's way from its cause is whole, so a pass of the original tells against the finding.
    joined: bool
    # Its statements, and whether whole expressions beside the trail are stand-ins.
    before: list[Visit]
    after: list[Visit]
    reduced: bool

    @property
    def weakness(self) -> str | None:
        """Why a pass of the rewritten snippet would prove nothing."""
        if self.unrun_change:
            return f"no snippet runs what the rewrite changes at {self.unrun_change}"
        return self.unplaced and (
            f"it is not known where `{self.unplaced}` is, from which the rewrite takes its device"
        )


def slices(
    witness: Witness,
    patches: Sequence[Patch],
    codes: Mapping[str, Code],
    vocabulary: Vocabulary,
    moves_other_operands: bool = False,
) -> Iterator[Slice]:
    """Ever smaller slices: the more that is stood in for, the likelier they are to run.

    With `moves_other_operands`, the other operands that are on the CPU may be on the GPU instead.
    """
    paths = [*(it.span.path for it in witness.stops), *(it.span.path for it in patches)]
    pairs = {
        path: FileVersion.pair(codes[path], [it for it in patches if it.span.path == path])
        for path in dict.fromkeys(paths)
    }
    stops = with_missing_stops(witness.stops, codes)
    before, after = (
        route(stops, witness.asides, {path: pair[side] for path, pair in pairs.items()})
        for side in (0, 1)
    )
    # What comes before the first change can be left to a stand-in, if the trail is all there is.
    lead = min(map(_first_change, (before, after))) if witness.scenario == "operation" else 0
    sizes = [(False, 0), (True, 0), (True, lead)]
    rewritten = [new for _, new in pairs.values()]
    seen = []
    for reduced, start in sizes[-1:] if moves_other_operands else sizes:
        namespace = Namespace(vocabulary, witness.machine, moves_other_operands)
        choices = SharedChoices(reduced)
        sliced = _slice(witness, before[start:], after[start:], rewritten, namespace, choices)
        if sliced.job not in seen:
            seen.append(sliced.job)
            yield sliced


def _slice(
    witness: Witness,
    before: list[Visit],
    after: list[Visit],
    rewritten: list[FileVersion],
    namespace: Namespace,
    choices: SharedChoices,
) -> Slice:
    for visits in (before, after):
        prepare(visits, namespace, choices)
    scenario = SCENARIOS[witness.scenario](witness)
    writers: dict[Variant, SnippetWriter] = {}
    for variant in ("baseline", "before", "after"):
        writers[variant] = SnippetWriter(variant, namespace, choices, before)
        scenario.write(writers[variant], after if variant == "after" else before)
    bodies = ["\n".join(writer.lines) for writer in writers.values()]
    stand_ins = namespace.stand_ins(bodies[2])
    if choices.uses_checkpoint:
        stand_ins.append(StandIn("", "", [saving(witness, namespace.keys)], ["file"], []))
    options = [option for line in stand_ins for option in line.options]
    watched = {
        path.partition(".")[0] for path in (*writers["baseline"].variables.made, *namespace.free)
    }
    job = Job(
        preamble("\n".join([*bodies, *options]), namespace.imports, witness.backend),
        stand_ins,
        bodies[0],
        bodies[1],
        bodies[2],
        watched=sorted(watched),
        machine=witness.machine,
        expected=scenario.expected,
        fails_from=writers["before"].fails_from,
        changes=sorted(scenario.changes),
        also=_other_machines(witness, namespace, after, bodies[1]),
        mps=witness.backend == "mps",
    )
    joined = witness.scenario != "operation" or len(before) == 1 or _is_joined(writers["before"])
    reaches = joined or before[-1].edits or after[-1].edits
    unplaced = next(namespace.unplaced(bodies[2]), None)
    return Slice(
        job,
        choices.stand_in_fails,
        None if reaches else "the statements from the cause to the failure could not be joined",
        first_unrun_change(rewritten, writers["after"].variables.copied),
        unplaced,
        joined,
        before,
        after,
        choices.reduced,
    )


def prepare(visits: list[Visit], namespace: Namespace, choices: SharedChoices) -> None:
    """Note what all versions of a snippet must know before any is written."""
    choices.followed.update(_followed(visits))
    _collect_literals(visits, namespace)


def _first_change(visits: list[Visit]) -> int:
    changed = (at for at, it in enumerate(visits) if it.is_changed or it.event == "dropped")
    return next(changed, len(visits) - 1)


def _followed(visits: list[Visit]) -> Iterator[tuple[Frame, str]]:
    for visit, following in zip(visits, [*visits[1:], None], strict=False):
        if visit.event == "fails":
            return
        nodes: list[ast.AST] = []
        if (
            visit.event == "passed"
            and following
            and (name := receiving_parameter(visit, following))
        ):
            yield following.frame, name
        elif isinstance(visit.statement, ast.For):
            nodes = [visit.statement.target]
        elif isinstance(visit.statement, ast.Expr):
            call = visit.statement.value
            nodes = [getattr(call.func, "value", call)] if isinstance(call, ast.Call) else []
        else:
            assigned = getattr(visit.statement, "targets", None) or [
                getattr(visit.statement, "target", None)
            ]
            nodes = [node for node in assigned if node]
        while nodes:
            node = nodes.pop()
            if isinstance(node, ast.Name) and node.id != "self":
                yield binding.owner(visit, node.id), node.id
            elif isinstance(node, ast.Attribute):
                yield (), f".{node.attr}"
            elif isinstance(node, ast.Subscript | ast.Starred):
                nodes.append(node.value)
            else:
                nodes += getattr(node, "elts", [])


def _collect_literals(visits: list[Visit], namespace: Namespace) -> None:
    for visit in visits:
        for node in ast.walk(visit.statement) if not hasattr(visit.statement, "body") else ():
            if isinstance(node, ast.Constant) and type(node.value) is int:
                namespace.literals.append(node.value)
            elif isinstance(node, ast.keyword) and node.arg == "dtype":
                namespace.doubles |= last_name(node.value) in ("double", "float64")
            elif isinstance(node, ast.Subscript):
                key = getattr(node.slice, "value", None)
                if isinstance(key, str) and key not in namespace.keys:
                    namespace.keys.append(key)


def _is_joined(writer: SnippetWriter) -> bool:
    """Whether each statement of the snippet shares a variable with those above it."""
    statements = ast.parse("\n".join(writer.lines)).body
    reached: set[str] = set()
    for statement in statements[:-1]:
        names = binding.names_in(statement) - {*writer.namespace.imports.values()}
        if reached and not reached & names:
            return False
        reached |= names
    return not reached or bool(reached & binding.names_in(statements[-1]))


def _other_machines(
    witness: Witness, namespace: Namespace, after: list[Visit], before: str
) -> list[str]:
    checks: list[str] = []
    if issubclass(SCENARIOS[witness.scenario], GpuOnly):
        return checks
    # A snippet leaves out the conditions around a statement, and a flag holds for one machine.
    conditional = any(
        isinstance(outer, ast.If) for it in after if it.is_changed for outer in it.nesting[:-1]
    )
    flagged = any(
        isinstance(variable.known.value, bool) and variable.new
        for variable in namespace.free.values()
    )
    if witness.machine and not (conditional or flagged or any(map(needs_gpu, after))):
        checks.append("no gpu")
    places = {
        variable.known.place.kind
        for variable in namespace.free.values()
        if variable.known.place not in (None, CPU) and variable.known.place
    }
    is_cuda = witness.machine == 1 and witness.backend == "cuda"
    if is_cuda and places == {"caller"} and not re.search("cuda|DataParallel", before):
        checks.append("second gpu")
    return checks
