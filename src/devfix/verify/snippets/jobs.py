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
from devfix.verify.scenarios.ranks import OnGpus
from devfix.verify.snippets.draft import Draft, Variant, parameter
from devfix.verify.snippets.expressions import Trail
from devfix.verify.snippets.namespace import Namespace, Vocabulary
from devfix.verify.snippets.preamble import preamble
from devfix.verify.source import binding
from devfix.verify.source.hardcoding import needs_gpu
from devfix.verify.source.links import linked
from devfix.verify.source.route import Frame, Version, Visit, route


@dataclass(frozen=True)
class Slice:
    job: Job
    stand_in_fails: bool
    # Why a failure of the rewritten snippet, or a pass of the original, would prove nothing.
    gap: str | None
    # Why a pass of the rewritten snippet would prove nothing.
    guess: str | None
    # The value's way from its cause is whole, so a pass of the original tells against the finding.
    joined: bool
    # Its statements, and whether whole expressions beside the trail are stand-ins.
    before: list[Visit]
    after: list[Visit]
    reduced: bool


def slices(
    witness: Witness,
    patches: Sequence[Patch],
    codes: Mapping[str, Code],
    vocabulary: Vocabulary,
    lenient: bool = False,
) -> Iterator[Slice]:
    """Ever smaller slices: the more that is stood in for, the likelier they are to run.

    A `lenient` slice lets the other operands that are on the CPU be on the GPU instead.
    """
    paths = [*(it.span.path for it in witness.stops), *(it.span.path for it in patches)]
    pairs = {
        path: Version.pair(codes[path], [it for it in patches if it.span.path == path])
        for path in dict.fromkeys(paths)
    }
    stops = linked(witness.stops, codes)
    before, after = (
        route(stops, witness.asides, {path: pair[side] for path, pair in pairs.items()})
        for side in (0, 1)
    )
    # What comes before the first change can be left to a stand-in, if the trail is all there is.
    lead = min(_unchanged(before), _unchanged(after)) if witness.scenario == "operation" else 0
    seen = []
    for reduced, start in ((True, lead),) if lenient else ((False, 0), (True, 0), (True, lead)):
        namespace = Namespace(vocabulary, witness.machine, lenient)
        made = _slice(witness, before[start:], after[start:], namespace, Trail(reduced))
        if made.job not in seen:
            seen.append(made.job)
            yield made


def _slice(
    witness: Witness, before: list[Visit], after: list[Visit], namespace: Namespace, trail: Trail
) -> Slice:
    for visits in (before, after):
        prepare(visits, namespace, trail)
    scenario = SCENARIOS[witness.scenario](witness)
    drafts: dict[Variant, Draft] = {}
    for variant in ("baseline", "before", "after"):
        drafts[variant] = Draft(variant, namespace, trail, before)
        scenario.write(drafts[variant], after if variant == "after" else before)
    bodies = ["\n".join(draft.lines) for draft in drafts.values()]
    stand_ins = namespace.stand_ins(bodies[2])
    if trail.uses_checkpoint:
        stand_ins.append(StandIn("", "", [saving(witness, namespace.keys)], ["file"], []))
    options = [option for line in stand_ins for option in line.options]
    watched = {
        path.partition(".")[0] for path in (*drafts["baseline"].variables.made, *namespace.parts)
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
        fails_from=drafts["before"].fails_from,
        changes=sorted(scenario.changes),
        also=_other_machines(witness, namespace, after, bodies[1]),
        mps=witness.backend == "mps",
    )
    joined = witness.scenario != "operation" or len(before) == 1 or _is_joined(drafts["before"])
    reaches = joined or before[-1].edits or after[-1].edits
    guess = next(namespace.unplaced(bodies[2]), None)
    return Slice(
        job,
        trail.stand_in_fails,
        None if reaches else "the statements from the cause to the failure could not be joined",
        guess and f"it is not known where `{guess}` is, from which the rewrite takes its device",
        joined,
        before,
        after,
        trail.reduced,
    )


def prepare(visits: list[Visit], namespace: Namespace, trail: Trail) -> None:
    """Note what all versions of a snippet must know before any is written."""
    trail.followed.update(_followed(visits))
    _collect_literals(visits, namespace)


def _unchanged(visits: list[Visit]) -> int:
    changed = (at for at, it in enumerate(visits) if it.edits or it.whole or it.event == "dropped")
    return next(changed, len(visits) - 1)


def _followed(visits: list[Visit]) -> Iterator[tuple[Frame, str]]:
    for visit, following in zip(visits, [*visits[1:], None], strict=False):
        if visit.event == "fails":
            return
        nodes: list[ast.AST] = []
        if visit.event == "passed" and following and (name := parameter(visit, following)):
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


def _is_joined(draft: Draft) -> bool:
    """Whether each statement of the snippet shares a variable with those above it."""
    statements = ast.parse("\n".join(draft.lines)).body
    reached: set[str] = set()
    for statement in statements[:-1]:
        names = binding.names_in(statement) - {*draft.namespace.imports.values()}
        if reached and not reached & names:
            return False
        reached |= names
    return not reached or bool(reached & binding.names_in(statements[-1]))


def _other_machines(
    witness: Witness, namespace: Namespace, after: list[Visit], before: str
) -> list[str]:
    checks: list[str] = []
    if issubclass(SCENARIOS[witness.scenario], OnGpus):
        return checks
    # A snippet leaves out the conditions around a statement, and a flag holds for one machine.
    conditional = any(
        isinstance(outer, ast.If) for it in after if it.edits or it.whole for outer in it.nest[:-1]
    )
    flagged = any(
        isinstance(part.known.value, bool) and part.new for part in namespace.parts.values()
    )
    if witness.machine and not (conditional or flagged or any(map(needs_gpu, after))):
        checks.append("no gpu")
    places = {
        part.known.place.kind
        for part in namespace.parts.values()
        if part.known.place not in (None, CPU) and part.known.place
    }
    is_cuda = witness.machine == 1 and witness.backend == "cuda"
    if is_cuda and places == {"caller"} and not re.search("cuda|DataParallel", before):
        checks.append("second gpu")
    return checks
