"""`devfix server`."""

import sys
from typing import Annotated

import typer

from devfix.cli.help import Command
from devfix.cli.options import Cuda, CudaKind, Python
from devfix.cli.session import fail


def register(app: typer.Typer) -> None:
    app.command(cls=Command)(server)


def server(
    python: Python = None,
    cuda: CudaKind = Cuda.auto,
    # Some clients pass it to every server.
    _stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = False,
) -> None:
    """Start the language server, on standard input and output."""
    from devfix.server import serve

    if sys.stdin is None:
        fail("standard input is closed")
    raise typer.Exit(serve(python, cuda.value))
