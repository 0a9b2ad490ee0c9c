"""The names of files, with `*` for what varies, and whether two of them can be one file."""

from __future__ import annotations

from fnmatch import fnmatchcase

from devfix.analysis.python.values import Text, Value


def file_name(path: Value | None) -> str | None:
    """A path as a pattern; None if too little of its last part is known."""
    text = path.pattern if isinstance(path, Text) else getattr(path, "value", None)
    if not isinstance(text, str):
        return None
    parts = [part for part in text.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    name = parts[-1] if parts else "*"
    is_telling = name.rpartition(".")[0].strip("*_-.") or ("." not in name and "*" not in name)
    return "/".join(parts) if is_telling else None


def same_file(first: str | None, second: str | None) -> bool:
    """A shorter path, or one with an unknown start, may lead into the other's folder."""
    if first is None or second is None:
        return False
    for one, other in zip(first.split("/")[::-1], second.split("/")[::-1], strict=False):
        if not (one == other or fnmatchcase(one, other) or fnmatchcase(other, one)):
            return False
        if one.startswith("*") or other.startswith("*"):
            break
    return True


def is_exact(first: str | None, second: str | None) -> bool:
    return first is not None and first == second and "*" not in first
