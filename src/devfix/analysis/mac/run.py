"""The interpreter on a Mac, which also follows dtypes and checks each call for what MPS lacks."""

from __future__ import annotations

import ast

from devfix.analysis.devices.library_use import use_of
from devfix.analysis.devices.run import Observations
from devfix.analysis.devices.semantics import DeviceRun
from devfix.analysis.devices.values import Array, Module, Tensor
from devfix.analysis.index.file import File
from devfix.analysis.index.syntax import FunctionNode
from devfix.analysis.mac import arrays, doubles, feature_tests, options, tensors, unsupported
from devfix.analysis.python.values import UNKNOWN, Argument, Call, Value
from devfix.data.machine import Machine


class MacRun(DeviceRun):
    def __init__(self, observed: Observations, machine: Machine) -> None:
        super().__init__(observed, machine)
        # The program's options that a user with a Mac has on MPS, by name.
        self.chosen: dict[str, Value] = {}

    def minds(self, file: File, node: FunctionNode) -> bool:
        return unsupported.may_fail(file, node)

    def call(self, callee: Value, call: Call) -> Value:
        if (layer := unsupported.through_layer(self, callee, call)) is not None:
            return layer
        use = use_of(callee, call)
        if use is None:
            return super().call(callee, call)
        if (found := feature_tests.looked_up(use)) is not None:
            return found
        unsupported.check(self, use)
        options.note(self, use, self.chosen)
        result = super().call(callee, call)
        options.fill(self, use, result, self.chosen)
        result = arrays.of_call(self, use) or tensors.of_call(self, use, result)
        return doubles.checked(self, use, result)

    def compute(self, node: ast.expr, op: ast.AST, *operands: Argument) -> Value:
        result = super().compute(node, op, *operands)
        if isinstance(op, ast.cmpop):
            return result
        values = [each.value for each in operands]
        return arrays.of_arithmetic(op, values) or tensors.of_arithmetic(values, result)

    def update(self, node: ast.AugAssign, target: Argument, operand: Argument) -> bool:
        # An array that is changed in place keeps its dtype.
        is_array = isinstance(target.value, Array) and not isinstance(operand.value, Tensor)
        return is_array or super().update(node, target, operand)

    def assume(self, node: ast.expr, value: Value) -> bool | None:
        known = feature_tests.tested(self, node, value)
        return super().assume(node, value) if known is None else known

    def escape(self, value: Value, depth: int = 0) -> None:
        if isinstance(value, Module) and not depth:
            doubles.cast(self, value, UNKNOWN)  # code that cannot be read may cast it
        super().escape(value, depth)

    def eval_whole(self, node: ast.expr) -> Value:
        value = super().eval_whole(node)
        if isinstance(node, (ast.Subscript, ast.Attribute)):
            whole = self.seen(node.value)
            value = arrays.of_part(whole, node, value) or tensors.of_part(whole, node, value)
            self.frame.seen[node] = value
        return value
