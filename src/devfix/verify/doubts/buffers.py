"""Code that no snippet runs, and that can tell a new buffer from the attribute that it was."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from devfix.analysis.index.syntax import bound_names, callee_name, last_name
from devfix.data.code import Code, dotted_text
from devfix.data.findings import Witness
from devfix.libraries import aliasing
from devfix.verify.challenges.escapes import is_moved_there, shows_bug_too
from devfix.verify.challenges.evident_kinds import evident_kinds
from devfix.verify.challenges.holders import Holders
from devfix.verify.challenges.module_operations import module_operations, registrations
from devfix.verify.source import binding
from devfix.verify.source.project import Project, files_mentioning
from devfix.verify.source.statements import header_nodes, nestings
from devfix.verify.source.versions import FileVersion
from devfix.verify.source.visits import Visit

_READS = "may read it, where a proof cannot follow"


def doubts(witness: Witness, route: Sequence[Visit], project: Project) -> Iterator[str]:
    versions = {it.code.path: it.version for it in route}
    on_route = {it.statement for it in route}
    for home, cls, name in registrations(route):
        for version, holders in _files_with_instances(home, cls, name, versions, project):
            if version is not home.version:  # those of its own file are run
                for visit, _ in module_operations(version, holders):
                    yield f"`{name}` is cast or walked with its module's buffers at {visit.where}"
            for visit in (Visit(version, list(it)) for it in nestings(version.code)):
                what = _misuse(visit, name, holders)
                reading = _reading(visit, name, holders, version is home.version)
                if reading and not (visit.statement in on_route or shows_bug_too(visit, witness)):
                    what = what or reading
                if what:
                    yield f"`{name}` becomes a buffer, and {visit.where} {what}"


def _files_with_instances(
    home: Visit, cls: str, name: str, versions: dict[str, FileVersion], project: Project
) -> Iterator[tuple[FileVersion, Holders]]:
    """The files that can get an instance: by an import, or as an argument from one that does."""

    def version_of(code: Code) -> FileVersion:
        return versions.get(code.path) or FileVersion(code)

    own = Holders(home.version, {cls})
    importers = map(version_of, files_mentioning(project.importers(home.code), *own.makers, name))
    for version in (home.version, *importers):
        holders = own if version is home.version else Holders(version, own.makers)
        yield version, holders
        for helper in files_mentioning(project.imported(version.code), *holders.callees()):
            if helper.path != home.code.path and (given := holders.parameters_in(helper)):
                yield version_of(helper), Holders(version_of(helper), (), given)


def _misuse(visit: Visit, name: str, holders: Holders) -> str | None:
    statement, outer = visit.statement, visit.nesting[-2] if len(visit.nesting) > 1 else None
    if isinstance(outer, ast.ClassDef) and holders.is_related(outer):
        return "gives a class an attribute of that name" if name in bound_names(statement) else None
    for node in header_nodes(statement):
        for owner, value in _assignments(statement, node, name):
            is_plain = any(
                it.kind != "constant" or it.value is not None for it in evident_kinds(visit, value)
            )
            if is_plain and not visit.is_changed and holders.may_hold(owner, tuple(visit.nesting)):
                return "sets it to what is no tensor"
        function = last_name(node) if isinstance(node, ast.Attribute) else ""
        whose = getattr(node, "value", None)
        if isinstance(node, ast.Call) and node.args:
            function, whose = callee_name(node), node.args[0]
        if function in aliasing.TELLING_BUFFERS_APART and holders.may_hold(
            whose, tuple(visit.nesting)
        ):
            return f"uses `{function}`, which treats a buffer otherwise"
    return None


def _assignments(
    statement: ast.stmt, node: ast.AST, name: str
) -> Iterator[tuple[ast.expr, ast.expr]]:
    """The object and the value, if the node sets the attribute."""
    match node:
        case ast.Attribute(owner, attr, ast.Store()) if isinstance(statement, ast.Assign):
            yield from [(owner, statement.value)] * (attr == name)
        case ast.Call(ast.Name("setattr"), [owner, ast.Constant(key), value]) if key == name:
            yield owner, value


def _reading(visit: Visit, name: str, holders: Holders, is_home: bool) -> str | None:
    """The readings through `self` in the buffer's own file are run, with its other uses."""
    for node in header_nodes(visit.statement):
        if isinstance(node, ast.Attribute) and node.attr == name and isinstance(node.ctx, ast.Load):
            if dotted_text(node.value) == "self":
                is_unseen = not is_home and holders.may_hold(node.value, tuple(visit.nesting))
            else:
                root = dotted_text(node).partition(".")[0]
                is_unseen = not (root and binding.import_target(visit, root))
            if is_unseen and not is_moved_there(visit, node):
                return _READS
        match node:
            case ast.Call(ast.Name("getattr"), [owner, key, *_]):
                may_name_it = not isinstance(key, ast.Constant) or key.value == name
                if may_name_it and holders.may_hold(owner, tuple(visit.nesting)):
                    return _READS
    return None
