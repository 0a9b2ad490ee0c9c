"""devfix for libcst users: the transformer for each kind of edit, and the whole tool as a command.

`python -m libcst.tool codemod -x devfix.codemod.FixDevices .`
"""

from __future__ import annotations

from argparse import ArgumentParser

import libcst as cst
from libcst.codemod import CodemodCommand, CodemodContext

from devfix.api import fix_text
from devfix.display import place
from devfix.rewrite.inline import (
    AppendCallTransformer,
    AssignResultTransformer,
    RegisterBufferTransformer,
    ReplaceMethodTransformer,
    ReplaceTransformer,
    SetKeywordTransformer,
    WrapTransformer,
)
from devfix.rewrite.statements import (
    EncloseTransformer,
    InsertTransformer,
    MoveStatementTransformer,
    RemoveTransformer,
    UnwrapTransformer,
    WithinTransformer,
)

__all__ = [
    "AppendCallTransformer",
    "AssignResultTransformer",
    "EncloseTransformer",
    "FixDevices",
    "InsertTransformer",
    "MoveStatementTransformer",
    "RegisterBufferTransformer",
    "RemoveTransformer",
    "ReplaceMethodTransformer",
    "ReplaceTransformer",
    "SetKeywordTransformer",
    "UnwrapTransformer",
    "WithinTransformer",
    "WrapTransformer",
]


class FixDevices(CodemodCommand):
    """libcst hands over one file at a time, so a fix that spans files is left out."""

    DESCRIPTION = "Fix PyTorch device bugs."

    @staticmethod
    def add_args(arg_parser: ArgumentParser) -> None:
        arg_parser.add_argument(
            "--unsafe-fixes",
            action="store_true",
            help="Also make fixes that may change what working code does.",
        )
        arg_parser.add_argument(
            "--no-verify", action="store_true", help="Do not run the rewrites first."
        )

    def __init__(
        self, context: CodemodContext, unsafe_fixes: bool = False, no_verify: bool = False
    ) -> None:
        super().__init__(context)
        self._unsafe_fixes = unsafe_fixes
        self._verify = not no_verify

    def transform_module_impl(self, tree: cst.Module) -> cst.Module:
        path = self.context.filename or "<text>"
        text, result = fix_text(
            tree.code, path, unsafe_fixes=self._unsafe_fixes, verify=self._verify
        )
        for problem in result.problems:
            self.warn(f"{place(problem.path, problem.cell, problem.line)}: {problem.message}")
        for report in result.findings:
            if not report.fixed:
                self.warn(f"{place(*report.location[:4])} [{report.rule}] {report.message}")
        if text == tree.code:
            return tree
        return cst.parse_module(text).with_changes(encoding=tree.encoding)
