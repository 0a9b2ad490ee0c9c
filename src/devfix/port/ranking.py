"""Which of the values in scope is the best one to take a device from."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence

from devfix.analysis.devices.modules import WRAPPER_NAMES
from devfix.analysis.index.syntax import Definition, last_name, parameters
from devfix.data.known import Spelling
from devfix.data.sites import Site
from devfix.planner.binding import is_always_bound
from devfix.port.snapshot import Snapshot

# A variable, and what `device_expression` gives for it.
Candidate = tuple[str, Spelling, str]


def ranked(
    snapshot: Snapshot,
    function: Definition | None,
    site: Site | None,
    visits: Sequence[Sequence[Candidate]],
) -> list[str]:
    """The expressions that serve on each of the `visits` to a place, best first."""
    given = {it.arg: default for it, default in parameters(function)} if function else {}
    # A caller that is out of sight may give no tensor for these.
    optional = {name for name, default in given.items() if default is not None}
    optional |= given.keys() & _tested_for_none(function) if function else set()
    optional |= given.keys() - _always_read(function, site) if function else set()
    # A replica has no `parameters()`.
    is_replicated = snapshot.mentions(*WRAPPER_NAMES)
    usable = [
        (spelling, text.count("."), name not in given, text)
        for name, spelling, text in next(iter(visits), ())
        if name not in optional
        and all(text in (it for *_, it in visit) for visit in visits)
        and not (spelling is Spelling.PARAMETERS and is_replicated)
        and (site is None or is_always_bound(site, name))
    ]
    return [text for *_, text in sorted(usable, key=lambda it: it[:-1])]


def _tested_for_none(function: Definition) -> set[str]:
    tests = (it for it in ast.walk(function) if isinstance(it, ast.Compare))
    return {last_name(it.left) for it in tests if isinstance(it.ops[0], (ast.Is, ast.IsNot))}


def _always_read(function: Definition, site: Site | None) -> set[str]:
    """The names that are read whenever the site is reached, and not only in another branch."""
    around = site.code.enclosing(site.span) if site else []

    def read_in(nodes: Iterable[ast.AST]) -> set[str]:
        names = set()
        for node in nodes:
            if isinstance(node, ast.Name):
                names.add(node.id)
            elif isinstance(node, (ast.If, ast.IfExp)):
                sides = [it if isinstance(it, list) else [it] for it in (node.body, node.orelse)]
                taken = [side for side in sides if any(part in around for part in side)]
                names |= read_in([node.test]) | set.intersection(*map(read_in, taken or sides))
            else:
                names |= read_in(ast.iter_child_nodes(node))
        return names

    return read_in(function.body) | {"self"}
