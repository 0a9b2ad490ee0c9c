"""Copies calls. Those of torch stay as they are; any other is replaced, and never made."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Literal

from devfix.data.code import dotted_names
from devfix.data.known import CPU, UNKNOWN, Known
from devfix.libraries import aliasing, distributed, pytorch
from devfix.libraries.snippets import FILE_KEYWORDS, FILE_POSITIONS
from devfix.verify.errors import NoSnippet
from devfix.verify.source import binding
from devfix.verify.standins import roles
from devfix.verify.standins.options import is_torch_layer, is_wrapper

if TYPE_CHECKING:
    from devfix.verify.snippets.expressions import Copier

CHECKPOINT = "checkpoint.pt"
_Callee = Literal["library", "method", "module", "foreign"]


def copy_call(copier: Copier, call: ast.Call, role: str) -> ast.expr:
    if copier.qualified(call.func) in FILE_POSITIONS and copier.holds_stop_or_edit(call):
        return _file_call(copier, call)
    if call is copier.failing and copier.qualified(call.func) in distributed.COLLECTIVES:
        copier.choices.stand_in_fails = True
        given = (it for it in _arguments(call) if copier.on_trail(it) or copier.value(it).place)
        return ast.Call(verbatim("by_nccl"), [copier.copy(it, "tensor") for it in given], [])
    if _reads_allowed_attribute(copier, call):
        copier.note_copied(call.func)
        arguments = [copier.copy(it, "module") for it in call.args]
        return ast.Call(verbatim("getattr"), arguments, [])
    callee = callee_kind(copier, call)
    if callee == "foreign" and _gains_keyword(copier, call):
        name = copier.visit.code.segment(call.func)
        raise NoSnippet(f"the rewrite adds an argument to `{name}`, which a proof does not run")
    if callee in ("module", "foreign"):
        source = copier.visit.frame, copier.visit.code.segment(call)
        if _has_trail_argument(copier, call) or (callee == "module" and copier.on_trail(call)):
            copier.choices.called.add(source)
        if source in copier.choices.called:
            return _module_call(copier, call)
        return copier.stand_in(call, role)
    parts = dotted_names(call.func)
    if isinstance(copier.swaps.get(call.func), str):
        function = copier.copy(call.func, "any")
    elif parts and not copier.has_swap(call.func):
        copier.note_copied(call.func)
        function = verbatim(copier.variables.load(copier.visit, parts, "any", called=True))
    else:
        assert isinstance(call.func, ast.Attribute)
        function = copier.attribute(call.func)
    target = copier.qualified(call.func) if callee == "library" else ""
    name = target.rpartition(".")[2] if target else getattr(call.func, "attr", "")
    of_torch = target.startswith(("torch.", "numpy."))
    of_math = target.startswith("math.")
    arguments = [
        copier.copy(it, "number" if of_math else roles.of_argument(name, at, of_torch))
        for at, it in enumerate(call.args)
    ]
    key = getattr(call.args[0], "value", None) if call.args else None
    if name in aliasing.REGISTERING and parts and isinstance(key, str) and key.isidentifier():
        copier.variables.store(copier.visit, [*parts[:-1], key], Known("unknown", CPU))
    return ast.Call(function, arguments, _keywords(copier, call.keywords))


def is_opaque(copier: Copier, node: ast.expr) -> bool:
    """Whether it is a call that no snippet runs, with nothing of the trail in its arguments."""
    return (
        isinstance(node, ast.Call)
        and callee_kind(copier, node) == "foreign"
        and not _has_trail_argument(copier, node)
    )


def _reads_allowed_attribute(copier: Copier, call: ast.Call) -> bool:
    name = call.args[1] if len(call.args) > 1 else None
    allowed = (
        isinstance(name, ast.Constant)
        and name.value in copier.variables.namespace.vocabulary.attributes
    )
    plain = not any(isinstance(it, ast.Starred) for it in call.args)
    return allowed and plain and copier.qualified(call.func) == "builtins.getattr"


def unwraps(copier: Copier, node: ast.expr) -> bool:
    """Whether it is `getattr(wrapper, "module", ...)`, whose attributes are the user's own."""
    if not (isinstance(node, ast.Call) and _reads_allowed_attribute(copier, node)):
        return False
    return is_wrapper(copier.known(node.args[0]))


def callee_kind(copier: Copier, call: ast.Call) -> _Callee:
    function, vocabulary = call.func, copier.variables.namespace.vocabulary
    parts = dotted_names(function)
    if parts and copier.variables.library(copier.visit, parts):
        return "foreign" if _patches_a_library(copier, call) else "library"
    if copier.known(function).kind == "module" or (
        parts and copier.variables.is_made(copier.visit, parts)
    ):
        return "module"
    if isinstance(function, ast.Attribute):
        receiver = copier.known(function.value)
        own = receiver.kind in ("module", "object") or parts == ["self", function.attr]
        if function.attr == "forward" and parts:
            return "module"
        if function.attr not in (vocabulary.module if own else vocabulary.attributes):
            return "foreign"
        of_import = receiver.kind in ("import", "function") or (
            receiver == UNKNOWN and copier.qualified(function.value)
        )
        return "foreign" if of_import or ast.unparse(function.value) == "super()" else "method"
    return "foreign" if parts else "module"


def _patches_a_library(copier: Copier, call: ast.Call) -> bool:
    """`setattr(torch.Tensor, ...)` would outlast the snippet, and change the later proofs."""
    is_setattr = copier.qualified(call.func) == "builtins.setattr"
    return is_setattr and any(map(copier.qualified, call.args[:1]))


def _gains_keyword(copier: Copier, call: ast.Call) -> bool:
    spans = map(copier.visit.code.span, call.keywords)
    return any(edit.contains(span) for span in spans for edit in copier.visit.edits)


def _has_trail_argument(copier: Copier, call: ast.Call) -> bool:
    return call is copier.failing or any(map(copier.holds_stop_or_edit, _arguments(call)))


def _keywords(copier: Copier, keywords: list[ast.keyword]) -> list[ast.keyword]:
    return [ast.keyword(it.arg, copier.copy(it.value, roles.of_keyword(it.arg))) for it in keywords]


def _module_call(copier: Copier, call: ast.Call) -> ast.expr:
    callee = call.func
    if isinstance(callee, ast.Attribute) and callee.attr == "forward":
        callee = callee.value
    known = copier.known(callee)
    function = (
        copier.copy(callee, "module")
        if known.kind != "function"
        else verbatim(
            copier.variables.stand_in(
                copier.visit, copier.visit.code.segment(callee), "module", UNKNOWN
            )
        )
    )
    if known.name == pytorch.DISTRIBUTED and known.items.get("gpus", UNKNOWN).value == 0:
        function = ast.Attribute(function, "module")  # its stand-in would move the inputs
    built_here = _is_built_here(copier, callee)
    made = (parts := dotted_names(callee)) and copier.variables.is_made(copier.visit, parts)
    copier.choices.stand_in_fails |= call is copier.failing and not (built_here or made)
    if built_here or is_torch_layer(known):
        return ast.Call(
            function,
            [copier.copy(it, "tensor") for it in call.args],
            _keywords(copier, call.keywords),
        )
    # What it does with its other arguments is not known, so it does not get them.
    given = _arguments(call)
    placed = [it for it in given if copier.value(it).place not in (None, CPU)]
    strays = [it for it in given if copier.on_trail(it) and it not in placed]
    arguments = [copier.copy(it, "tensor") for it in strays or placed[:1] or given[:1]]
    return ast.Call(function, arguments, [])


def _is_built_here(copier: Copier, module: ast.expr) -> bool:
    """Whether it is one of torch's own, as in `nn.MSELoss()` or `nn.MSELoss().to(device)`."""
    if not isinstance(module, ast.Call):
        return False
    kind = callee_kind(copier, module)
    if kind == "method" and isinstance(module.func, ast.Attribute):
        return _is_built_here(copier, module.func.value)
    return kind == "library"


def _file_call(copier: Copier, call: ast.Call) -> ast.expr:
    """`torch.load` or `torch.save`, on the snippet's own file in place of the user's."""
    target, parts = copier.qualified(call.func), dotted_names(call.func)
    assert target and parts
    at = FILE_POSITIONS[target]
    if any(isinstance(it, ast.Starred) for it in call.args):
        raise NoSnippet(f"the arguments of `{target}` are not spelt out")
    copier.choices.uses_checkpoint |= target == "torch.load"
    arguments = [copier.copy(it, "any") for it in call.args[:at]]
    file = ast.Constant(CHECKPOINT)
    is_positional = len(arguments) == at
    if is_positional:
        arguments += [file, *(copier.copy(it, "device") for it in call.args[at + 1 : 2])]
    keywords = [it for it in call.keywords if it.arg and it.arg not in FILE_KEYWORDS]
    root = binding.import_target(copier.visit, parts[0]) or ""
    function = ".".join([copier.variables.spelling(copier.visit, parts[0], root), *parts[1:]])
    named = _keywords(copier, keywords) + ([] if is_positional else [ast.keyword("f", file)])
    return ast.Call(verbatim(function), arguments, named)


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def verbatim(source: str) -> ast.expr:
    """A node that is unparsed as this source."""
    return ast.Name(source, ast.Load())
