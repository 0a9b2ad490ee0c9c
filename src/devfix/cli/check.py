"""`devfix check`."""

from typing import Annotated

import typer

from devfix.cli import checking, options
from devfix.cli.formats import Format
from devfix.cli.help import Command
from devfix.cli.session import Inputs


def register(app: typer.Typer) -> None:
    app.command(cls=Command)(check)


def check(
    paths: options.Paths = None,
    select: options.Select = None,
    ignore: options.Ignore = None,
    exclude: options.Exclude = None,
    jobs: options.Jobs = None,
    output_format: options.OutputFormat = Format.full,
    stdin_filename: options.StdinFilename = None,
    possible: options.Possible = False,
    adding_ignores: Annotated[
        bool,
        typer.Option("--add-ignores", help="Write a comment that silences each finding."),
    ] = False,
) -> None:
    """Report device bugs. Runs none of your code."""
    inputs = Inputs(paths, select, ignore, exclude, jobs, stdin_filename, possible)
    checking.check(inputs, output_format, adding_ignores)
