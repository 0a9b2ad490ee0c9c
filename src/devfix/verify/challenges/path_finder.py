"""The ways in which a program can go on from a rewritten statement.

A snippet is straight-line code, so each side of a branch is another path. A loop is taken to run.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Container
from dataclasses import dataclass, field, replace

from devfix.analysis.index.syntax import blocks, callee_name
from devfix.data.code import dotted_text
from devfix.data.findings import Witness
from devfix.data.known import CPU
from devfix.verify.challenges import escapes
from devfix.verify.challenges.aliases import aliases_of, updates
from devfix.verify.challenges.bug_reach import BugReach
from devfix.verify.challenges.path_extension import after_use
from devfix.verify.challenges.paths import Path, Step, is_about_machine, representative
from devfix.verify.challenges.statement_uses import is_named, receivers
from devfix.verify.snippets.namespace import Vocabulary
from devfix.verify.source import binding
from devfix.verify.source.arguments import receiving_parameter
from devfix.verify.source.flow import enclosing_blocks
from devfix.verify.source.route import up_to_failure
from devfix.verify.source.statements import (
    DEFINITIONS,
    LOOPS,
    Nesting,
    function_of,
    header_nodes,
)
from devfix.verify.source.visits import Visit

_MOST_AT_A_JOIN = 6
_MOST_PATHS = 8


@dataclass
class _Call:
    """One function, as it is walked."""

    # A statement in it, which tells what is known there.
    sample: Visit
    returned: list[Path] = field(default_factory=list)
    # Paths that have left the body of the innermost loop early.
    left_loop: list[Path] = field(default_factory=list)
    # A loop's next turn ends here, at the statement from which the walk began.
    until: ast.stmt | None = None
    next_turn: list[Path] = field(default_factory=list)


class PathFinder:
    """Statements that are `unrunnable` are not run: only what they are given is observed."""

    def __init__(
        self,
        witness: Witness,
        route: list[Visit],
        vocabulary: Vocabulary,
        unrunnable: Container[ast.stmt],
    ) -> None:
        self._witness = witness
        self._vocabulary = vocabulary
        self._unrunnable = unrunnable
        last = witness.stops[-1]
        end = next((at for at, it in enumerate(route) if it.has_stop(last)), len(route) - 1)
        # A failure ends the trail, but a load or a dropped move only begins it.
        self._failing = route[end] if last.event == "fails" else None
        self._route = up_to_failure(route, witness)
        self._reach = BugReach(witness, route)
        self._aliases = {it.statement: aliases_of(it) for it in self._route if it.is_changed}
        self._links = {it.statement: it for found in self._aliases.values() for it in found.links}
        self._visits: dict[ast.stmt, Visit] = {it.statement: it for it in route[end + 1 :]}
        self._ended: list[Path] = []

    def from_rewrite(self) -> list[Path]:
        """The uses of what the rewrite changes."""
        for at, visit in enumerate(self._route):
            met = any(step.visit is visit for path in self._ended for step in path.steps)
            if visit.is_changed and not met:
                self._walk_from(at)
        return self._paths()

    def from_cause(self) -> list[Path]:
        """The uses of the misplaced value, which a rewrite further on may leave as they were."""
        self._walk_from(0)
        return self._paths()

    def _paths(self) -> list[Path]:
        distinct = {(path.steps, is_about_machine(path)): path for path in self._ended}
        return representative(list(distinct.values()), _MOST_PATHS)

    def _walk_from(self, at: int) -> None:
        start = self._route[at]
        earlier = [it for it in self._route[:at] if not it.is_changed]
        steps = [Step("route", it) for it in earlier]
        for link in sorted(self._links.values(), key=lambda it: it.origin):
            is_new = all(link.statement is not it.statement for it in earlier)
            above = link.frame == start.frame and link.origin < start.origin
            if above and is_new and link.statement not in self._unrunnable:
                later = (
                    n
                    for n, it in enumerate(steps)
                    if it.visit.frame == link.frame and it.visit.origin > link.origin
                )
                steps.insert(next(later, len(steps)), Step("define", link))
        decided = {
            _decision(outer.test, inner in outer.body)
            for outer, inner in zip(start.nesting, start.nesting[1:], strict=False)
            if isinstance(outer, ast.If)
        }
        path = Path(tuple(steps), at=at - 1, decided=frozenset(decided))
        self._after_function(self._walk_rest(start, [path]), start)

    def _after_function(self, paths: list[Path], sample: Visit) -> None:
        """Go on from the end of a function that no statement of the path has called."""
        onward: dict[int, list[Path]] = {}
        for path in representative(paths, _MOST_AT_A_JOIN):
            following = self._following(path)
            if following and following.frame == sample.frame:
                following = None
            for reader, start in escapes.readers(path, sample, following, self._witness):
                self._ended += self._walk_function(reader, [start]) if reader else [start]
            self._ended += escapes.left_with_callers(path, sample, following, self._witness)
            if following:
                onward.setdefault(path.at + 1, []).append(_carried_into(path, sample, following))
        for at, going in onward.items():
            visit = self._route[at]
            resumes = function_of(visit) is None or any(s.event == "returned" for s in visit.stops)
            ended = self._walk_rest(visit, going) if resumes else self._walk_function(visit, going)
            self._ended += [it for it in ended if it.at < at or it.fails]
            self._after_function([it for it in ended if it.at >= at and not it.fails], visit)

    def _following(self, path: Path) -> Visit | None:
        return self._route[path.at + 1] if path.at + 1 < len(self._route) else None

    def _walk_function(self, sample: Visit, paths: list[Path]) -> list[Path]:
        """Walk the whole of the function that `sample` is in."""
        function, call = function_of(sample), _Call(sample)
        if function is None:
            return paths
        outer = tuple(sample.nesting[: sample.nesting.index(function) + 1])
        return self._block(function.body, outer, paths, call) + call.returned

    def _walk_rest(self, start: Visit, paths: list[Path]) -> list[Path]:
        """Walk from a statement to the end of its function."""
        call = _Call(start)
        for outer, block, at in enclosing_blocks(start):
            paths = self._block(
                block[at + (block[at] is not start.statement) :], outer, paths, call
            )
            around = outer[-1] if outer else None
            if isinstance(around, LOOPS):
                paths, call.left_loop = paths + call.left_loop, []
                self._next_turn(around, outer, paths, start)
            elif isinstance(around, ast.Try) and block is not around.finalbody:
                rest = around.orelse * (block is around.body) + around.finalbody
                paths = self._block(rest, outer, paths, call)
        return paths + call.returned

    def _next_turn(self, loop: ast.stmt, nesting: Nesting, paths: list[Path], start: Visit) -> None:
        """What is above the rewritten statement in a loop sees the value of the turn before."""
        call = _Call(start, until=start.statement)
        for path in paths:
            fresh = replace(path.forgetting(binding.assigned_names(loop)), decided=frozenset())
            self._block(next(blocks(loop)), nesting, [fresh], call)
            self._ended += [it for it in call.next_turn if len(it.steps) > len(path.steps)]
            call.next_turn.clear()

    def _block(
        self, body: list[ast.stmt], outer: Nesting, paths: list[Path], call: _Call
    ) -> list[Path]:
        for statement in body:
            if statement is call.until:
                call.next_turn += paths
                return []
            if paths and not isinstance(statement, DEFINITIONS):
                paths = self._statement((*outer, statement), paths, call)
                paths = representative(paths, _MOST_AT_A_JOIN)
        return paths

    def _statement(self, nesting: Nesting, paths: list[Path], call: _Call) -> list[Path]:
        statement = nesting[-1]
        paths = [it for path in paths for it in self._header(nesting, path, call)]
        if any(it.statement is statement and it.is_whole_change for it in self._route):
            return paths
        match statement:
            case ast.If():
                return self._branches(statement, nesting, paths, call)
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(statement.body, nesting, paths, call)
            case ast.Try(body, handlers, orelse, finalbody):
                ended = self._block(body + orelse, nesting, paths, call)
                for handler in handlers if any(it.fails for it in ended + call.returned) else ():
                    ended += self._block(handler.body, nesting, paths, call)  # the bug is caught
                return self._block(finalbody, nesting, ended, call)
            case ast.Return():
                call.returned += paths
            case ast.Break() | ast.Continue():
                call.left_loop += paths
            case ast.Raise():
                call.returned += [it for it in paths if it.fails]
            case _:
                inner = [self._block(block, nesting, paths, call) for block in blocks(statement)]
                return [it for ended in inner for it in ended] if inner else paths
        return []

    def _branches(
        self, choice: ast.If, nesting: Nesting, paths: list[Path], call: _Call
    ) -> list[Path]:
        ended: list[Path] = []
        for way, body in ((True, choice.body), (False, choice.orelse)):
            decision, opposite = _decision(choice.test, way), _decision(choice.test, not way)
            for path in (it for it in paths if opposite not in it.decided):
                taken = replace(path, decided=path.decided | {decision})
                ended += self._block(body, nesting, [taken], call)
        # A test that makes no difference to the value is not remembered.
        alike = {replace(it, decided=frozenset()) for it in ended}
        same = alike == {replace(it, decided=frozenset()) for it in paths}
        return paths if same and len(ended) >= 2 * len(paths) else ended

    def _loop(
        self, body: list[ast.stmt], nesting: Nesting, paths: list[Path], call: _Call
    ) -> list[Path]:
        outside, call.left_loop = call.left_loop, []
        ended = self._block(body, nesting, paths, call) + call.left_loop
        # An update in place shows in the turn after it.
        again = [it for it in ended if it.updated or it.sources]
        again = [it for it in again if any(_may_update(step, nesting[-1]) for step in it.steps)]
        call.left_loop = []
        second = self._block(body, nesting, again, call) + call.left_loop
        call.left_loop = outside
        return [it for it in ended if it not in again] + second

    def _header(self, nesting: Nesting, path: Path, call: _Call) -> list[Path]:
        statement = nesting[-1]
        own = [at for at, it in enumerate(self._route) if it.statement is statement]
        if own:
            at = next((at for at in own if at > path.at), own[-1])
            if at == path.at + 1 or self._route[at].is_changed or is_named(statement, path.moved):
                return self._take_route_statement(at, path)
        visit = self._visit(nesting, call.sample)
        following = self._following(path)
        if following and following.frame != visit.frame and _calls(statement, following):
            return self._enter(path, visit, following, None)
        if statement in self._links and statement not in self._unrunnable:
            return [
                path.then(Step("define", visit)).forgetting(
                    binding.assigned_names(statement, False)
                )
            ]
        runs, after = statement not in self._unrunnable, path
        if path.tracked or visit.is_changed:
            after = after_use(path, visit, self._vocabulary, runs)
        if self._failing and self._reach.is_certain_in(visit.old_span):
            after = replace(after, fails=True)
        further_use = next(
            (it for it in self._witness.asides if visit.old_span.contains(it.span)), None
        )
        if further_use is None:
            return [after]
        added = after.steps[len(path.steps) :]
        if runs and not visit.is_whole_change and all(it.action != "run" for it in added):
            clash = Visit(visit.version, visit.nesting, [further_use], further_use)
            if not _has_unseen_operand(clash, path):
                step = Step("clash", clash, path.moved, path.sources)
                after = replace(after, steps=(*path.steps, step, *added))
        return [replace(after, fails=True) if len(after.steps) > len(path.steps) else after]

    def _take_route_statement(self, at: int, path: Path) -> list[Path]:
        """The path through a statement of the bug's own snippet."""
        visit, statement = self._route[at], self._route[at].statement
        aliases = self._aliases.get(statement)
        if aliases:
            path = replace(path, sources=path.sources | aliases.names)
        held = frozenset(aliases.held if aliases else ())
        if visit.event == "loaded" and not self._failing:
            path = after_use(path, visit, self._vocabulary, runs=True)
            return [replace(path, at=at)]
        step = Step("route", visit, path.moved, path.sources, held)
        path = replace(path.then(step), at=at, updated=path.updated or any(updates(statement)))
        following = self._following(path)
        is_call = visit.event in ("passed", "entered")
        if following and is_call and following.frame != visit.frame:
            return self._enter(path, visit, following, receiving_parameter(visit, following))
        path = path.forgetting(binding.assigned_names(statement, items=False))
        if visit is not self._failing:
            return [replace(path, moved=path.moved | receivers(statement))]
        if aliases and aliases.names and self._witness.machine and _changes_cpu_run(visit):
            # The snippet gives the operation's result no name, so the statement is run as well.
            again = Visit(visit.version, visit.nesting, nearest_stop=visit.nearest_stop)
            runs = statement not in self._unrunnable
            whole = after_use(replace(path, steps=path.steps[:-1]), again, self._vocabulary, runs)
            if len(whole.steps) == len(path.steps):
                steps = (*path.steps[:-1], replace(whole.steps[-1], held=held))
                return [replace(whole, steps=steps, fails=True)]
        # What the analysis knows of the statement's targets is what its failure left behind.
        derived_unseen = path.derived_unseen | binding.assigned_names(statement, items=False)
        return [replace(path, derived_unseen=derived_unseen, fails=True)]

    def _enter(self, path: Path, caller: Visit, callee: Visit, name: str | None) -> list[Path]:
        inside = _carried_into(path, caller, callee)
        inside = replace(inside, moved=inside.moved | {name}) if name else inside
        found = []
        for ended in self._walk_function(callee, [inside]):
            kept = _carried_into(ended, callee, caller).moved
            back = replace(
                ended,
                moved=path.moved | kept,
                sources=path.sources,
                derived_unseen=path.derived_unseen,
            )
            back = replace(back, decided=path.decided)
            following = self._following(back)
            if following and following.statement is caller.statement and not back.fails:
                found += self._take_route_statement(back.at + 1, back)
            else:
                found.append(back.forgetting(binding.assigned_names(caller.statement, items=False)))
        return found

    def _visit(self, nesting: Nesting, sample: Visit) -> Visit:
        """A statement beside the route. The nearest stop that follows it knows most about it."""
        if nesting[-1] not in self._visits:
            visit = Visit(sample.version, list(nesting), nearest_stop=sample.nearest_stop)
            same_frame = [it for it in self._route if it.frame == visit.frame and it.nearest_stop]
            later = [it for it in same_frame if it.origin >= visit.origin]
            visit.nearest_stop = (later[:1] or same_frame[-1:] or [sample])[0].nearest_stop
            self._visits[nesting[-1]] = visit
        return self._visits[nesting[-1]]


def _decision(test: ast.expr, way: bool) -> tuple[str, bool]:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _decision(test.operand, not way)
    return ast.unparse(test), way


def _carried_into(path: Path, source: Visit, target: Visit) -> Path:
    """What keeps its name from one function to another: attributes of `self`, and globals."""
    function = function_of(target)
    own = binding.locals_of(function) if function else ()

    def kept(paths: frozenset[str]) -> frozenset[str]:
        roots = {it: it.partition(".")[0] for it in paths}
        return frozenset(
            it
            for it, root in roots.items()
            if root == "self"
            or (binding.owner(source, root) == target.frame[:1] and root not in own)
        )

    return replace(
        path,
        moved=kept(path.moved),
        sources=kept(path.sources),
        derived_unseen=kept(path.derived_unseen),
    )


def _calls(statement: ast.stmt, callee: Visit) -> bool:
    is_returned = any(stop.event == "returned" for stop in callee.stops)
    names = map(callee_name, header_nodes(statement))
    return function_of(callee) is not None and not is_returned and callee.frame[-1] in names


def _has_unseen_operand(clash: Visit, path: Path) -> bool:
    """Whether an operand was on the CPU, and comes from a moved value by code that is not run."""
    named = (dotted_text(it) for it in header_nodes(clash.statement))
    return any(it in path.derived_unseen and clash.known(it).place in (None, CPU) for it in named)


def _may_update(step: Step, loop: ast.stmt) -> bool:
    """Whether a step in the loop changes a value in place, or lets other code change a source."""
    statement = step.visit.statement
    if loop not in step.visit.nesting[:-1] or step.action == "route":
        return False
    return any(updates(statement)) or (
        step.action == "observe" and is_named(statement, step.sources)
    )


_MOVE = re.compile(r"(, )?device=.*|\.(to|cuda|cpu)\(.*\)", re.DOTALL)


def _changes_cpu_run(visit: Visit) -> bool:
    """Whether the rewrite does more than add a move, which on the CPU does nothing."""
    added = [visit.code.text[edit.start : edit.end] for edit in visit.edits]
    return not all(map(_MOVE.fullmatch, added))
