"""The typer application."""

from importlib import import_module
from typing import Annotated

import typer

from devfix.cli import console
from devfix.cli.help import Group

# Each module has `register(app)`. Only the one for the command that is run gets imported.
COMMANDS = {
    "check": "devfix.cli.check",
    "diff": "devfix.cli.fix",
    "fix": "devfix.cli.fix",
    "verify": "devfix.cli.fix",
    "port": "devfix.cli.port",
    "run": "devfix.cli.run",
    "test": "devfix.cli.test",
    "rule": "devfix.cli.rule",
    "server": "devfix.cli.server",
}


def run(arguments: list[str]) -> None:
    """Ends by raising `SystemExit`."""
    app = typer.Typer(
        cls=Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
    app.callback(context_settings=settings)(_devfix)
    named = COMMANDS.get(arguments[0]) if arguments else None
    for module in [named] if named else dict.fromkeys(COMMANDS.values()):
        import_module(module).register(app)
    app(arguments, prog_name="devfix")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        console.emit(f"devfix {version('devfix')}\n")
        raise typer.Exit


def _devfix(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find PyTorch device bugs, rewrite them, and check each rewrite by running it on CUDA."""
