"""The arguments of a call that must be on one device, each by the rule for its parameter."""

from __future__ import annotations

import ast
from typing import NamedTuple

from devfix.analysis.devices.meetings import (
    elementwise,
    is_tensor,
    meet,
    used_as_tensor,
    whereabouts,
)
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.sizes import may_hold_one
from devfix.analysis.devices.trails import on_cpu, pin
from devfix.analysis.devices.values import TENSOR_LIKE, Opaque, Tensor, Weight
from devfix.analysis.python.values import Argument, Call, Seq, Value, is_none
from devfix.data.facts import Meeting
from devfix.libraries.pytorch import SOME
from devfix.libraries.pytorch_operations import MIXING, NUMBERS_TOGETHER, Parameter


class Given(NamedTuple):
    argument: Argument
    parameter: Parameter


def is_evident_tensor(value: Value | None) -> bool:
    return isinstance(value, (Tensor, Weight)) or (
        isinstance(value, Opaque) and bool(value.tensor_level())
    )


def tensors_of(run: Run, arguments: list[Argument]) -> list[Argument]:
    """The tensors of a list argument, each with its expression if the list is written out."""
    found = []
    for argument in arguments:
        if not isinstance(argument.value, Seq):
            found.append(argument)
            continue
        held = argument.value.items.members
        written = getattr(argument.node, "elts", ())
        aligned = argument.value.items.exact and len(written) == len(held)
        found.extend(map(run.offer, held, written if aligned else [argument.node] * len(held)))
    for argument in found:
        used_as_tensor(argument.value)
    return found


def operands_of(run: Run, name: str, call: Call) -> list[Given]:
    operands = [
        Given(argument, parameter)
        for parameter in MIXING[name].parameters
        for argument in _arguments(run, parameter, call)
    ]
    group = [each for each in operands if each.parameter.name in NUMBERS_TOGETHER.get(name, ())]
    if all(is_evident_tensor(each.argument.value) for each in group):
        return operands
    scalars = [each for each in group if _may_be_scalar(each.argument.value)]
    for each in scalars:
        pin(run, getattr(each.argument.value, "at", None))  # the other may be a tensor after all
    return [each for each in operands if each not in scalars]


def _arguments(run: Run, parameter: Parameter, call: Call) -> list[Argument]:
    if parameter.takes_the_rest:
        extra = (Argument(item, None) for item in call.extra)
        return tensors_of(run, [*call.arguments[parameter.position :], *extra])
    argument = call.get(parameter.position, parameter.name)
    if argument is None or is_none(argument.value):
        return []
    if parameter.is_list:
        return tensors_of(run, [argument])
    if not parameter.may_be_number:
        used_as_tensor(argument.value, surely=True)
    return [argument]


def _may_be_scalar(value: Value) -> bool:
    return isinstance(value, TENSOR_LIKE) and not value.rank


def takes_cpu_scalar(operand: Given, operands: list[Given]) -> bool:
    if operand.parameter.cpu_scalar == "among scalars":
        return not any(getattr(each.argument.value, "rank", None) for each in operands)
    return operand.parameter.cpu_scalar == "always"


def _may_be_cpu_scalar(value: Value) -> bool:
    return isinstance(value, TENSOR_LIKE) and not value.rank and on_cpu(whereabouts(value))


def combine(run: Run, node: ast.expr, operands: list[Given], in_place: bool) -> Value:
    """Have the operands meet. The result has their place, and the rank that they broadcast to."""
    meeting: Meeting = "update" if in_place else "combine"
    arguments = [each.argument for each in operands]
    lenient = [each.argument for each in operands if takes_cpu_scalar(each, operands)]
    if lenient == arguments:
        return elementwise(run, node, arguments, meeting)
    excused = [each for each in lenient if _may_be_cpu_scalar(each.value)]
    joint = elementwise(run, node, [it for it in arguments if it not in excused], meeting, True)
    if excused:
        # They cannot clash, but a fix that moves only one side could make them.
        meet(run, node, [Argument(Tensor(getattr(joint, "at", None), SOME), None), *excused])
    return joint


def write_by_index(run: Run, node: ast.expr, target: Argument, values: Argument) -> None:
    """`target[index] = values`. Leading sizes of 1 are dropped, and a 0-dim value is moved."""
    is_sized = getattr(values.value, "rank", None) and is_tensor(values.value)
    if is_sized and not may_hold_one(run, values):
        meet(run, node, (target, values), "update")
