"""The interpreter on a Mac, which also follows dtypes and checks each call for what MPS lacks."""

from __future__ import annotations

import ast

from devfix.analysis.devices.run import Survey
from devfix.analysis.devices.semantics import DeviceRun
from devfix.analysis.mac import arrays, doubles, lacking, options, tensors
from devfix.analysis.mac.uses import use_of
from devfix.analysis.python.values import Argument, Call, Value
from devfix.machine import Machine


class MacRun(DeviceRun):
    def __init__(self, survey: Survey, machine: Machine) -> None:
        super().__init__(survey, machine)
        # The program's options that a user with a Mac has on MPS, by name.
        self.chosen: dict[str, Value] = {}

    def call(self, callee: Value, call: Call) -> Value:
        if (layer := lacking.through_layer(self, callee, call)) is not None:
            return layer
        use = use_of(callee, call)
        if use is None:
            return super().call(callee, call)
        lacking.check(self, use)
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

    def eval_whole(self, node: ast.expr) -> Value:
        value = super().eval_whole(node)
        if isinstance(node, (ast.Subscript, ast.Attribute)):
            whole = self.seen(node.value)
            value = arrays.of_part(whole, node, value) or tensors.of_part(whole, node, value)
            self.frame.seen[node] = value
        return value
