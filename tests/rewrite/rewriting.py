"""Make edits by naming the source of their targets."""

import ast
import io
import tokenize
from collections import Counter

import pytest

from devfix.data.code import Code
from devfix.rewrite import apply, patches_for

PATH = "/project/train.py"


def shapes(**named):
    """Runs a test once for each named case, which it gets as `shape`."""
    return pytest.mark.parametrize("shape", named.values(), ids=named)


class Program:
    def __init__(self, text):
        self.code = Code(PATH, text)

    def __call__(self, source):
        """The span of the first node that is `source`, or that starts so if it ends in `...`."""

        def matches(text):
            return text.startswith(source[:-3]) if source.endswith("...") else text == source

        return min(
            self.code.span(node)
            for node in ast.walk(self.code.tree)
            if isinstance(node, (ast.expr, ast.stmt)) and matches(self.code.segment(node))
        )

    def patches(self, *edits):
        return patches_for(edits, {PATH: self.code})

    def edited(self, *edits, comments_added=0):
        text = apply(self.code.text, self.patches(*edits))
        ast.parse(text)
        old, new = comments(self.code.text), comments(text)
        assert old <= new and (new - old).total() == comments_added
        return text


def comments(text):
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    return Counter(token.string for token in tokens if token.type == tokenize.COMMENT)
