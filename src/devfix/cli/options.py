"""The arguments and options that several commands share."""

from enum import Enum
from typing import Annotated

from typer import Argument, Option

from devfix.cli.formats import Format


class Cuda(str, Enum):
    auto = "auto"
    real = "real"
    emulated = "emulated"


Paths = Annotated[
    list[str] | None,
    Argument(
        metavar="PATH",
        help="Files, folders, or - for standard input. The default is the working folder.",
        show_default=False,
    ),
]
Select = Annotated[
    list[str] | None, Option(metavar="RULE,...", help="Use only these rules.", show_default=False)
]
Ignore = Annotated[
    list[str] | None, Option(metavar="RULE,...", help="Leave out these rules.", show_default=False)
]
Exclude = Annotated[
    list[str] | None,
    Option(metavar="PATTERN,...", help="Leave out these files, written as in .gitignore."),
]
Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", min=1, metavar="N", help="Processes; by default, up to one a core."),
]
OutputFormat = Annotated[Format, Option(help="How to print the findings.")]
StdinFilename = Annotated[
    str | None, Option(metavar="PATH", help="The file that standard input stands for.")
]
Possible = Annotated[
    bool, Option("--possible", help="Also take the findings that rest on a weak guess.")
]
UnsafeFixes = Annotated[
    bool, Option("--unsafe-fixes", help="Also make fixes that may change what working code does.")
]
Python = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="The interpreter that has your torch; by default the active environment's, "
        "else devfix's own.",
    ),
]
CudaKind = Annotated[
    Cuda, Option("--cuda", help="Where to verify; auto takes real CUDA if there is enough of it.")
]
NoVerify = Annotated[bool, Option("--no-verify", help="Do not run the rewrites first.")]
RequireVerified = Annotated[
    bool, Option("--require-verified", help="Leave out every rewrite that is not verified.")
]
