"""Settings: `[tool.devfix]` in the nearest pyproject.toml that has it, and the command line's."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from devfix.rules.names import RULE_NAMES
from devfix.sources.discovery import ancestors
from devfix.sources.patterns import Patterns

_KEYS = ("select", "ignore", "exclude", "per-file-ignores", "possible")


class SettingsError(ValueError):
    """A setting or an option is wrong. The message says which, and where."""


class _Table(NamedTuple):
    select: frozenset[str] = frozenset(RULE_NAMES)
    ignore: frozenset[str] = frozenset()
    exclude: Patterns | None = None
    per_file_ignores: tuple[tuple[Patterns, frozenset[str]], ...] = ()
    possible: bool = False


class Settings:
    """Which files and rules count. Each pyproject.toml is read once, when first needed."""

    def __init__(
        self,
        select: Iterable[str] | None = None,
        ignore: Iterable[str] = (),
        exclude: Iterable[str] = (),
        possible: bool = False,
    ) -> None:
        self._possible = possible
        self._select = None if select is None else _rules(_names(select), "select")
        self._ignore = _rules(_names(ignore), "ignore")
        self._exclude = list(exclude)
        self._excludes = [_patterns(os.getcwd(), self._exclude, "exclude")] if self._exclude else []
        self._tables: dict[str, _Table] = {}

    def exclude_under(self, folder: str) -> None:
        """Let the `exclude` argument also count from a folder outside the working one."""
        if self._exclude and not os.path.join(folder, "").startswith(os.path.join(os.getcwd(), "")):
            self._excludes.append(_patterns(folder, self._exclude, "exclude"))

    def excludes(self, path: str, is_folder: bool = False) -> bool:
        own = self._table(os.path.dirname(path)).exclude
        return any(found and found.verdict(path, is_folder) for found in (own, *self._excludes))

    def enables(self, rule: str, path: str) -> bool:
        table = self._table(os.path.dirname(path))
        selected = table.select - table.ignore if self._select is None else self._select
        return (
            rule in selected
            and rule not in self._ignore
            and not any(rule in rules and on.verdict(path) for on, rules in table.per_file_ignores)
        )

    def shows_possible(self, path: str) -> bool:
        return self._possible or self._table(os.path.dirname(path)).possible

    def _table(self, folder: str) -> _Table:
        if folder not in self._tables:
            known = (self._tables.get(up) or _read(up) for up in ancestors(folder))
            self._tables[folder] = next(filter(None, known), _Table())
        return self._tables[folder]


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a misspelt name."""
    from difflib import get_close_matches

    names = list(known)
    close = get_close_matches(name.lower(), names, 1) or [n for n in names if name and name in n]
    if close:
        return f"unknown {kind} `{name}`; did you mean `{close[0]}`?"
    choices = "`devfix rule` lists them" if kind == "rule" else f"there are {', '.join(names)}"
    return f"unknown {kind} `{name}`; {choices}"


def _read(folder: str) -> _Table | None:
    path = os.path.join(folder, "pyproject.toml")
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            data = file.read()
        # Another tool's settings are not ours to parse, or to find fault with.
        if b"devfix" not in data.replace(b"\0", b""):
            return None
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
        table = tools.get("devfix") if isinstance(tools, dict) else None
        return None if table is None else _parse(folder, table)
    except OSError as error:
        raise SettingsError(f"{path}: cannot read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path}: byte {error.start} is not UTF-8, as TOML must be") from None
    except ValueError as error:
        raise SettingsError(f"{path}: {error}") from None


def _parse(folder: str, table: Any) -> _Table:
    if not isinstance(table, dict):
        raise SettingsError("`tool.devfix` must be a table")
    for key in table:
        if key == "python":
            raise SettingsError("a project may not choose the interpreter; pass --python instead")
        if key not in _KEYS:
            raise SettingsError(f"[tool.devfix]: {unknown('key', key, _KEYS)}")
    per_file = table.get("per-file-ignores", {})
    if not isinstance(per_file, dict):
        raise SettingsError("per-file-ignores: expected a table of patterns and their rules")
    if not isinstance(table.get("possible", False), bool):
        raise SettingsError("possible: expected true or false")
    return _Table(
        _rules(table.get("select", list(RULE_NAMES)), "select"),
        _rules(table.get("ignore", []), "ignore"),
        _patterns(folder, table["exclude"], "exclude") if "exclude" in table else None,
        tuple(
            (_patterns(folder, [pattern], "per-file-ignores"), _rules(rules, "per-file-ignores"))
            for pattern, rules in per_file.items()
        ),
        table.get("possible", False),
    )


def _strings(value: Any, key: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise SettingsError(f"{key}: expected a list of strings")
    return value


def _names(given: Iterable[str]) -> list[str]:
    """A string is one name, not the names of its letters."""
    return [given] if isinstance(given, str) else list(given)


def _rules(value: Any, key: str) -> frozenset[str]:
    for name in _strings(value, key):
        if name not in RULE_NAMES:
            raise SettingsError(f"{key}: {unknown('rule', name, RULE_NAMES)}")
    return frozenset(value)


def _patterns(folder: str, value: Any, key: str) -> Patterns:
    lines = [_anchored(line, folder) for line in _strings(value, key)]
    try:
        return Patterns(folder, lines)
    except ValueError as error:
        raise SettingsError(f"{key}: {error}") from None


def _anchored(pattern: str, folder: str) -> str:
    """A shell completes "./old" or a whole path, where .gitignore would have "/old"."""
    for start in ("./", os.path.join(folder, "")):
        if pattern.startswith(start):
            return "/" + pattern.removeprefix(start)
    return pattern
