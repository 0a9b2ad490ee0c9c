"""The edits that a rule can ask for. `rewrite` turns them into patches.

Each `target` is exactly the span of an `ast` node. Strings are Python source.
"""

from __future__ import annotations

from dataclasses import dataclass

from devfix.data.code import Span


@dataclass(frozen=True, slots=True)
class AssignResult:
    """The expression statement `x.to(d)` becomes `name = x.to(d)`."""

    target: Span
    name: str


@dataclass(frozen=True, slots=True)
class SetKeyword:
    """A call gains `name=value`, or has the value of that keyword replaced."""

    target: Span
    name: str
    value: str


@dataclass(frozen=True, slots=True)
class AppendCall:
    """An expression becomes `expression.method(arguments)`, in brackets where it needs them."""

    target: Span
    method: str
    arguments: str = ""


@dataclass(frozen=True, slots=True)
class ReplaceMethod:
    """`x.old(...)` becomes `x.method(arguments)`, or plain `x` when `method` is None."""

    target: Span
    method: str | None
    arguments: str = ""


@dataclass(frozen=True, slots=True)
class Wrap:
    """An expression takes the place of the name `__it__` in `template`: `f(__it__)`."""

    target: Span
    template: str


@dataclass(frozen=True, slots=True)
class Replace:
    """An expression is replaced by another."""

    target: Span
    code: str


@dataclass(frozen=True, slots=True)
class Insert:
    """Statements go before or after a statement, in its block.

    `code` has "\\n" line ends and four-space indents; the patch has the file's own.
    To open a block, insert before `body[0]`: a body on its header's line gets lines of its own,
    and a docstring stays first.
    """

    target: Span
    code: str
    after: bool = False


@dataclass(frozen=True, slots=True)
class MoveStatement:
    """A statement, with its comments, goes in front of the earlier statement `before`."""

    target: Span
    before: Span


@dataclass(frozen=True, slots=True)
class Remove:
    """A statement goes, with the comments directly above it."""

    target: Span


@dataclass(frozen=True, slots=True)
class Enclose:
    """A statement becomes the body of `if test:`, with `otherwise` under an `else:`."""

    target: Span
    test: str
    otherwise: str = ""


@dataclass(frozen=True, slots=True)
class Unwrap:
    """The body of an `if` statement takes its place. Its `else` goes."""

    target: Span


@dataclass(frozen=True, slots=True)
class RegisterBuffer:
    """`self.name = value` becomes `self.register_buffer("name", value, persistent=False)`."""

    target: Span


@dataclass(frozen=True, slots=True)
class Within:
    """A statement becomes the body of `with manager:`."""

    target: Span
    manager: str


Edit = (
    AssignResult
    | SetKeyword
    | AppendCall
    | ReplaceMethod
    | Wrap
    | Replace
    | Insert
    | MoveStatement
    | Remove
    | Enclose
    | Unwrap
    | Within
    | RegisterBuffer
)


@dataclass(frozen=True, slots=True)
class Patch:
    """New text for a span: what an edit comes to."""

    span: Span
    text: str
