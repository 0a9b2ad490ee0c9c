"""Calls that a Mac cannot make: missing operators, tensor types of MPS, and `torch.cuda`."""

from __future__ import annotations

from devfix.analysis import guesses
from devfix.analysis.devices.guards import is_about_devices, may_guard_gpu, may_rule_out_macs
from devfix.analysis.devices.library_use import LibraryUse
from devfix.analysis.devices.meetings import is_tensor, kind_basis, whereabouts
from devfix.analysis.devices.modules import new_module
from devfix.analysis.devices.relevance import retypes
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import unknown_call
from devfix.analysis.devices.values import TENSOR_LIKE, Device, Module, Opaque, Tensor, Weight
from devfix.analysis.index.file import File, once_per_file
from devfix.analysis.index.syntax import FunctionNode
from devfix.analysis.mac.fallback import may_fall_back
from devfix.analysis.mac.places import on_mps
from devfix.analysis.python.values import UNKNOWN, Call, Const, Ref, Text, Value, members
from devfix.cuda.mps.lacks import NARROWER, OPERATORS, POOLING
from devfix.data.facts import MissingOperator, NeedsCuda, TypeString
from devfix.data.grades import PROVED
from devfix.libraries import pytorch

_OPERATOR_OF = {f"torch.{name}": it for it, names in OPERATORS.items() for name in names}
_POOLING = {f"torch.{name}": operator for name, operator in POOLING.items()}
_OPERATOR_OF |= _POOLING
_LAYERS = {name for name in _OPERATOR_OF if name.removeprefix(pytorch.NN)[0].isupper()}
# The key of the cell in which such a layer has its operator's name.
_OPERATOR = ("operator",)
_RELEVANT_NAMES = {
    *(name.rpartition(".")[2] for name in (*_OPERATOR_OF, *NARROWER, "from_numpy")),
    *(name for name, dtype in pytorch.CASTS.items() if dtype in NARROWER),
}


@once_per_file
def may_fail(file: File, node: FunctionNode) -> bool:
    contents = file.contents(node)
    return any(retypes(file, call) for call in contents.calls) or contents.mentions(
        *_RELEVANT_NAMES
    )


def _may_avoid_it(name: str, size: Value | None) -> bool:
    sizes = (getattr(each, "value", None) for each in (size, *members(size or UNKNOWN)))
    return name in _POOLING and not any(isinstance(each, int) and each > 1 for each in sizes)


def check(run: Run, use: LibraryUse) -> None:
    if _may_avoid_it(use.function, use.call.value(1, "output_size")):
        return
    if operator := _OPERATOR_OF.get(use.function or f"torch.Tensor.{use.name}"):
        _check_operator(run, operator, use.subject, use.call, is_sure=bool(use.function))
    elif use.function in pytorch.NEEDS_CUDA:
        _check_cuda_call(run, use)
    elif use.name == "type" and isinstance(use.subject, (Tensor, Weight, Opaque, Module)):
        _check_type_name(run, use.call)


def through_layer(run: Run, callee: Value, call: Call) -> Value | None:
    """Build or call one of the layers whose operator is missing, which no other machine minds."""
    if isinstance(callee, Ref) and callee.name in _LAYERS:
        if _may_avoid_it(callee.name, call.value(0, "output_size")):
            return None
        layer = new_module(run, call.node, callee.name)
        layer.cells[_OPERATOR] = Const(_OPERATOR_OF[callee.name])
        return layer
    operator = callee.cells.get(_OPERATOR) if isinstance(callee, Module) else None
    if not isinstance(operator, Const):
        return None
    first = next(iter(call), None)
    _check_operator(run, str(operator.value), first.value if first else UNKNOWN, call, True)
    return unknown_call(run, call)


def _check_operator(run: Run, operator: str, value: Value, call: Call, is_sure: bool) -> None:
    """`is_sure` is for a callee that takes nothing but a tensor."""
    if not isinstance(value, TENSOR_LIKE) or not (is_sure or is_tensor(value)):
        return
    basis = on_mps(run, whereabouts(value))
    if basis is None or may_fall_back(run.reading):
        return
    basis |= guesses.NO_FALLBACK if run.entry.node is None else guesses.NO_CALLERS_FALLBACK
    fact = MissingOperator(run.site(call.node), 1, operator)
    run.report(fact, basis if is_sure else basis | kind_basis(value))


def _check_type_name(run: Run, call: Call) -> None:
    name, basis = call.value(0, "dtype"), None
    if isinstance(name, Text) and isinstance(name.meaning, Device):
        basis = on_mps(run, name.meaning.at)
    elif isinstance(name, Const) and str(name.value).startswith(pytorch.MPS_TYPES):
        basis = PROVED
    if basis is not None:
        run.report(TypeString(run.site(call.node), 1), basis)


def _check_cuda_call(run: Run, use: LibraryUse) -> None:
    index = getattr(use.subject, "value", -1)
    if use.name == "set_device" and not (isinstance(index, int) and index >= 0):
        return  # a negative number asks for nothing
    flags = [guard.test for guard in run.path if may_guard_gpu(guard.test)]
    if not any(is_about_devices(it) or may_rule_out_macs(it) for it in flags):
        fact = NeedsCuda(run.site(use.call.node), 1, use.function)
        run.report(fact, guesses.UNRELATED_FLAG if flags else PROVED)
