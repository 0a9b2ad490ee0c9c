"""The rules' names, found without importing them: a rule is a file in this package."""

import os

_NOT_RULES = ("__init__", "names")

RULE_NAMES: tuple[str, ...] = tuple(
    sorted(
        stem.replace("_", "-")
        for stem, suffix in map(os.path.splitext, os.listdir(os.path.dirname(__file__)))
        if suffix == ".py" and stem not in _NOT_RULES
    )
)
