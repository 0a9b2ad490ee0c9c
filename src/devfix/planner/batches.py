"""A batch is moved once, where it leaves its loader."""

from __future__ import annotations

import ast
from itertools import dropwhile, pairwise

from devfix.analysis.index.syntax import parameters
from devfix.data.edits import Insert
from devfix.data.facts import Clash
from devfix.data.known import UNKNOWN, Known
from devfix.data.sites import PART_OF_BATCH, Site, Step
from devfix.libraries import aliasing, sharing
from devfix.planner.callers import seen_callers_only
from devfix.planner.control_flow import is_avoidable
from devfix.planner.kinds import has_several_callers, is_kind_tested
from devfix.planner.plans import Candidate
from devfix.planner.sharing import aliases
from devfix.planner.syntax import fresh_name, library_name

_TENSOR_FIELDS = aliasing.DESCRIBING | sharing.VIEWS | {"device", "grad"}


def move_batch(step: Step, clash: Clash, device: str) -> Candidate | None:
    site, node, statement = step.site, step.site.node, step.site.statement
    if not isinstance(node, ast.Name) or not isinstance(node.ctx, ast.Store):
        return None
    is_given = _is_loader_given(site)
    # Only a use that every turn comes to shows what another caller's loader gives.
    is_unshown = is_given and (is_avoidable(step, clash) or is_kind_tested(site, node.id))
    is_shared = is_given and has_several_callers(site)
    if is_unshown and is_shared:
        return None
    moved: str | None = f"{node.id}.to({device})"
    if step.detail == PART_OF_BATCH:
        # The loop's own site was noted before the variable had its value.
        later = next((it for it in clash.site.stack() if it.activation == site.activation), site)
        batch = later.view.scope().get(node.id, UNKNOWN)
        moved = all_moved(later, node.id, batch, device, may_have_more=is_shared)
        is_unshown = is_given and not is_shared  # its items are those of the one caller
    elif _is_taken_apart(site, node.id, clash):
        return None
    if moved is None:
        return None
    code = f"{node.id} = {moved}"
    if isinstance(statement, ast.For) and node in ast.walk(statement.target):
        edit = Insert(site.code.span(statement.body[0]), code)
    elif isinstance(statement, ast.Assign) and node in ast.walk(statement.targets[0]):
        edit = Insert(site.code.span(statement), code, after=True)
    else:
        return None
    return Candidate(f"Add `{code}`", edit, provisos=seen_callers_only(site) if is_unshown else ())


def _is_loader_given(site: Site) -> bool:
    """Whether the batch comes from a parameter, for which each caller has its own loader."""
    if site.function is None:
        return False
    source = getattr(site.statement, "iter", None) or getattr(site.statement, "value", site.node)
    names = aliases(site, {it.id for it in ast.walk(source) if isinstance(it, ast.Name)})
    return any(it.arg in names for it, _ in parameters(site.function) if it.arg != "self")


def _is_taken_apart(site: Site, name: str, clash: Clash) -> bool:
    """Whether a batch of unknown type is used as a tuple or a dict would be, which has no `.to`."""
    calls = list(clash.site.stack())[::-1]
    calls = list(dropwhile(lambda call: call.activation != site.activation, calls))
    known = (calls[0] if calls else site).view.scope().get(name, UNKNOWN)
    if known.kind == "tensor" and not known.doubtful:
        return False
    names = {name}
    found = has_parts(site.function or site.code.tree, names, site.statement.lineno)
    for call, inside in pairwise(calls):
        names = _received(call.node, inside, names)
        found |= inside.function is not None and has_parts(inside.function, names, 0)
    return found


def _received(call: ast.expr, inside: Site, names: set[str]) -> set[str]:
    """The parameters that these variables are passed to."""
    if inside.function is None or not isinstance(call, ast.Call):
        return set()
    own = [it.arg for it, _ in parameters(inside.function) if it.arg not in ("self", "cls")]
    given = [*zip(own, call.args, strict=False), *((it.arg, it.value) for it in call.keywords)]
    return {name for name, value in given if name and getattr(value, "id", "") in names}


def has_parts(body: ast.AST, names: set[str], line: int) -> bool:
    methods = {node.func for node in ast.walk(body) if isinstance(node, ast.Call)}
    for node in ast.walk(body):
        match node:
            case ast.Attribute(ast.Name(whole), field):
                is_part = node not in methods and field not in _TENSOR_FIELDS
            case (
                ast.Subscript(ast.Name(whole), ast.Constant())
                | ast.Assign([ast.Tuple()], ast.Name(whole))
                | ast.Starred(ast.Name(whole))
                | ast.keyword(None, ast.Name(whole))
            ):
                is_part = True
            case _:
                continue
        if is_part and whole in names and node.lineno >= line:
            return True
    return False


def all_moved(
    site: Site, name: str, batch: Known, device: str, may_have_more: bool = False
) -> str | None:
    """An expression for a batch of the same type, with each of its tensors moved.

    With `may_have_more`, it also suits a batch that has other items than those that were seen.
    """
    if batch.name == "batch":
        return f"{name}.to({device})"
    parts = batch.items.values()
    if batch.others or not parts or any(part.kind == "unknown" or part.others for part in parts):
        return None  # a part that is not known may be a tensor that is needed where it is
    key, item = fresh_name("key", device, name), fresh_name("value", device, name)
    each = f"{item}.to({device})"
    if may_have_more or "*" in batch.items or any(part.kind != "tensor" for part in parts):
        is_tensor = library_name(site, "torch.is_tensor")
        if is_tensor is None:
            return None
        each += f" if {is_tensor}({item}) else {item}"
    forms = {
        "dict": f"{{{key}: {each} for {key}, {item} in {name}.items()}}",
        "list": f"[{each} for {item} in {name}]",
        "tuple": f"tuple({each} for {item} in {name})",
    }
    return forms.get(batch.name or "")
