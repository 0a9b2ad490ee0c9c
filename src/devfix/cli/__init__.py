"""The `devfix` command."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence

from devfix.cli import console
from devfix.sources.scratch import ScratchError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and give its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    if argv is None:
        atexit.register(gc.freeze)  # no use in collecting the trees just before the process ends
    console.replace_closed_streams()
    try:
        # A hook runs this on every commit. It has no option to parse, and starting typer
        # takes longer than all the rest of checking a small file.
        if arguments[:1] == ["check"] and not any(word.startswith("-") for word in arguments):
            from devfix.cli.checking import check
            from devfix.cli.session import Inputs

            check(Inputs(arguments[1:]))
        else:
            from devfix.cli.app import run

            run(arguments)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            raise
        return stop.code or 0
    except KeyboardInterrupt:
        return 130
    except ScratchError as error:
        console.error(str(error))
    except Exception:
        from traceback import print_exc

        # Python's own status for a crash is 1, which here would mean "there are findings".
        print_exc()
        console.error("internal error in devfix, please report it")
    return 2
