"""`devfix server`."""

from typing import Annotated

import typer

from devfix.cli.options import Cuda, CudaKind, Python


def register(app: typer.Typer) -> None:
    app.command()(server)


def server(
    python: Python = None,
    cuda: CudaKind = Cuda.auto,
    # Some clients pass it to every server.
    _stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = False,
) -> None:
    """Start the language server, on standard input and output."""
    from devfix.server import serve

    raise typer.Exit(serve(python, cuda.value))
