"""Each rule's folder in `codemods/`: its description and its example."""

from __future__ import annotations

from pathlib import Path

_PACKAGE = Path(__file__).parent


def summary(rule: str) -> str:
    return " ".join(description(rule).split("\n\n")[1].split())


def explanation(rule: str) -> str:
    """What the rule finds and why that fails, as one paragraph."""
    lines = description(rule).partition("## The fix")[0].splitlines()
    return " ".join(line for line in lines if line and not line.startswith("#"))


def description(rule: str) -> str:
    return example(rule, "README.md")


def example(rule: str, name: str) -> str:
    # A wheel holds the catalogue in the package; a checkout, beside `src`.
    root = _PACKAGE if (_PACKAGE / "codemods").is_dir() else _PACKAGE.parents[1]
    return (root / "codemods" / rule / name).read_text(encoding="utf-8")
