"""Writes the table of `rules.md` from the pages in `codemods/`."""

import re
from pathlib import Path

from devfix import catalogue
from devfix.rules.names import RULE_NAMES

PAGE = Path(__file__).with_name("rules.md")

rows = "".join(
    f"| [`{rule}`](../codemods/{rule}/README.md) | {catalogue.summary(rule)} |\n"
    for rule in RULE_NAMES
)
text = re.sub(r"(?m)(^\| \[.*\n)+", lambda _: rows, PAGE.read_text(encoding="utf-8"))
PAGE.write_text(text, encoding="utf-8")
