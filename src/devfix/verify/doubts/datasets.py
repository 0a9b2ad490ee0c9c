"""The uses of a dataset's samples that do not go through its loader, and so get no move."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import permutations

from devfix.analysis.index.syntax import callee_name, flatten
from devfix.data.code import dotted_text
from devfix.libraries.aliasing import NOT_READING_SAMPLES
from devfix.verify.challenges.holders import Holders
from devfix.verify.source import binding
from devfix.verify.source.flow import enclosing_blocks
from devfix.verify.source.project import Project, files_mentioning
from devfix.verify.source.statements import function_of, header_nodes, nestings
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Visit

_STAYS = "a sample now stays on the CPU"


def doubts(route: Sequence[Visit], project: Project) -> Iterator[str]:
    for visit in (it for it in route if it.is_changed and it.event == "moved"):
        yield from _meetings(visit)
        classes = {it.name for it in visit.definitions if isinstance(it, ast.ClassDef)}
        others = files_mentioning(project.importers(visit.code), *classes) if classes else ()
        for version in (visit.version, *(FileVersion(it) for it in others)):
            variables = set() if classes else binding.assigned_names(visit.statement)
            for reader in _readers(version, Holders(version, classes, variables, wraps=False)):
                if not any(_always_precedes(it, reader) for it in route if it.event == "batch"):
                    yield f"{_STAYS}, and {reader.where} may read one without the loader"


def _always_precedes(loop: Visit, reader: Visit) -> bool:
    """The loop fails wherever there is a GPU, so no run that works has one at the reader."""
    return loop.frame == reader.frame and any(
        loop.statement in block[:at] for _, block, at in enclosing_blocks(reader)
    )


def _meetings(moved: Visit) -> Iterator[str]:
    """An operation on what was moved, with another value that may still be on the GPU."""
    function, stop = function_of(moved), moved.stops[-1]
    sample, names = moved.node(stop), binding.assigned_names(moved.statement)
    later = [
        it
        for it in flatten(function.body if function else [])
        if it.lineno >= moved.statement.lineno
    ]
    for node in (it for statement in later for it in header_nodes(statement)):
        for one, other in permutations(_operands(moved, node), 2):
            is_sample = any(it is sample or dotted_text(it) in names for it in ast.walk(one))
            kind = moved.known(moved.code.segment(other)).kind
            is_number = isinstance(other, ast.Constant) or kind in ("number", "constant")
            if is_sample and not is_number:
                yield f"{_STAYS}, and meets `{ast.unparse(other)[:40]}` after {moved.where}"


def _operands(visit: Visit, node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]):
            return [left, right]
        case ast.Call(function, given):
            values = [getattr(function, "value", function), *given]
            parts = [it for value in values for it in getattr(value, "elts", [value])]
            tensors = [it for it in parts if visit.known(visit.code.segment(it)).kind == "tensor"]
            return [it for it in parts if it in tensors or isinstance(it, ast.Call)] * bool(tensors)
    return []


def _readers(version: FileVersion, holders: Holders) -> Iterator[Visit]:
    for nesting in nestings(version.code):
        read: list[ast.expr] = [getattr(nesting[-1], "iter", ast.Constant(None))]
        for node in header_nodes(nesting[-1]):
            match node:
                case ast.Subscript(whole) | ast.comprehension(iter=whole):
                    read.append(whole)
                case ast.Attribute(whole, "__getitem__"):
                    read.append(whole)
                case ast.Call(_, given) if not _only_wraps(callee_name(node)):
                    read += given
        is_own = [it for it in read if dotted_text(it) != "self"]
        if any(holders.may_hold(it, nesting) for it in is_own):
            yield Visit(version, list(nesting))


def _only_wraps(name: str) -> bool:
    return name[:1].isupper() or name in NOT_READING_SAMPLES
