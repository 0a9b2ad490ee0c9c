"""`devfix rule`."""

from typing import Annotated

import typer

from devfix import catalogue
from devfix.cli import console
from devfix.cli.help import Command
from devfix.config import unknown
from devfix.rules.names import RULE_NAMES


def register(app: typer.Typer) -> None:
    app.command(cls=Command)(rule)


def rule(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The rule to explain.")] = None,
) -> None:
    """List the rules, or explain one."""
    if name is None:
        width = max(map(len, RULE_NAMES))
        console.emit("".join(f"{n:{width}}  {catalogue.summary(n)}\n" for n in sorted(RULE_NAMES)))
    elif name not in RULE_NAMES:
        console.error(unknown("rule", name, RULE_NAMES))
        raise typer.Exit(2)
    elif console.coloured():
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(_page(name)))
    else:
        console.emit(_page(name))


def _page(name: str) -> str:
    from difflib import unified_diff

    before, after = (catalogue.example(name, f"{when}.py") for when in ("before", "after"))
    lines = before.splitlines(), after.splitlines()
    example = "\n".join(unified_diff(*lines, "before.py", "after.py", n=len(before), lineterm=""))
    page = catalogue.description(name).rstrip()
    return f"{page}\n\n## Example\n\n```diff\n{example}\n```\n" if example else f"{page}\n"
