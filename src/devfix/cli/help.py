"""`--help`: typer's, with examples and without the Python types of the arguments."""

from __future__ import annotations

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

from devfix.cli import console

# By command: what to type after `devfix`, and what it is for.
EXAMPLES = {
    "devfix": {
        "check": "Find the bugs in this folder.",
        "diff train.ipynb": "See what a fix would change.",
        "run train.py": "See what would fail on a GPU.",
        "test": "Try a library's CPU tests on a GPU.",
        "port": "Make a program run on any machine.",
        "fix --help": "Read a command's options.",
    },
    "check": {
        "check": "Every script and notebook in this folder.",
        "check --possible train.py": "Also what rests on a weak guess.",
        "check --output-format github": "Annotate a pull request.",
    },
    "diff": {
        "diff train.py": "Read the patch first.",
        "diff > device.patch": "Keep it for `git apply`.",
    },
    "fix": {
        "fix train.py": "Make the safe fixes.",
        "fix --require-verified": "Make only those that were proved.",
    },
    "verify": {
        "verify train.py": "Read each proof.",
        "verify --save proofs": "Keep the snippets, to run on a GPU.",
    },
    "run": {
        "run train.py --epochs 1": "Find every device error in one run.",
        "run --max-steps 3 --diff train.py": "Repair it on short runs.",
        "run --mps train.py": "Run it as on a Mac.",
        "run torchrun --nproc-per-node 2 train.py": "Run two ranks.",
    },
    "test": {
        "test": "The whole suite.",
        "test --diff tests/test_flows.py": "A patch for what these tests show.",
        "test --gpus 2": "Also find each bare .cuda().",
    },
    "port": {
        "port --diff": "Read the patch first.",
        "port --run train.py": "Port it, and prove it on short runs.",
    },
    "rule": {"rule": "List them.", "rule discarded-move": "Explain this one."},
    "server": {"server --python .venv": "Verify with that environment's torch."},
}


class Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> Any:
        return _through_the_console(super().get_help_option(ctx))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments = [it for it in self.params if isinstance(it, TyperArgument)]
        options = (it.get_help_record(ctx) for it in self.get_params(ctx) if it not in arguments)
        _write(formatter, "Arguments", [(it.metavar or "", it.help or "") for it in arguments])
        _write(formatter, "Options", list(filter(None, options)))

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, self.name or "")


class Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        return _through_the_console(super().get_help_option(ctx))

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, "devfix")


def _through_the_console(option: Any) -> Any:
    """A closed pipe or a full disk is then met as for any other output."""

    def show(ctx: Any, _: Any, wanted: bool) -> None:
        if wanted:
            console.emit(f"{ctx.get_help()}\n")
            ctx.exit()

    option.callback = show
    return option


def _write_examples(formatter: Any, command: str) -> None:
    rows = [(f"devfix {words}", purpose) for words, purpose in EXAMPLES[command].items()]
    _write(formatter, "Examples", rows, col_max=48)


def _write(formatter: Any, heading: str, rows: list[tuple[str, str]], col_max: int = 30) -> None:
    if rows:
        with formatter.section(heading):
            formatter.write_dl(rows, col_max)
