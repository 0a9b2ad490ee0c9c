"""Which of a kernel's runs still stand, and which of their lines a later run has replaced."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from devfix.analysis.index.syntax import FUNCTIONS_AND_CLASSES
from devfix.sources.notebook import Notebook

# A run this like a later one is taken for an earlier draft of it.
_SAME_CELL, _CORRECTED_CELL = 0.8, 0.6
# It drops every name. Without `-f` it asks first, and the answer may have been no.
_RESET = re.compile(r"^%reset +-[sf]*f[sf]* *$", re.MULTILINE)


class History:
    """Runs are known by their execution counts."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        # These know only the runs since the extension was loaded.
        self._cell_ids: dict[int, str] = {}
        self._failed: set[int] = set()
        self._deleted: set[str] = set()

    @property
    def texts(self) -> list[str]:
        texts: list[str] = self._shell.history_manager.input_hist_raw
        return texts

    def note_request(self) -> None:
        """JupyterLab names the cells that were deleted since its last request."""
        metadata = (getattr(self._shell, "parent_header", None) or {}).get("metadata", {})
        self._deleted.update(metadata.get("deletedCells", ()))
        self._deleted.discard(metadata.get("cellId"))

    def note_run(self, count: int, cell_id: str | None, failed: bool) -> None:
        if cell_id:
            self._cell_ids[count] = cell_id
        if failed:
            self._failed.add(count)

    def is_deleted(self, count: int) -> bool:
        return self._cell_ids.get(count) in self._deleted

    def runs(self) -> list[int]:
        """The runs in order, each standing as the latest run of its cell, which the user sees."""
        latest: list[int] = []
        runs: list[int] = []
        for count in range(len(self.texts) - 1, 0, -1):
            if _RESET.search(self.texts[count]):
                return [count, *runs[::-1]]
            stands_as = next((later for later in latest if self._is_draft(count, later)), count)
            if count in self._failed and (stands_as != count or self.is_deleted(count)):
                continue
            if stands_as == count:
                latest.append(count)
            if stands_as not in runs[-1:]:
                runs.append(stands_as)
        return runs[::-1]

    def _is_draft(self, count: int, later: int) -> bool:
        ids = self._cell_ids.get(count), self._cell_ids.get(later)
        # A cell that failed is often corrected in a copy.
        if all(ids) and (ids[0] == ids[1] or count not in self._failed):
            return ids[0] == ids[1]
        old, new = self.texts[count], self.texts[later]
        if count not in self._failed:
            return _likeness(old.splitlines(), new.splitlines()) >= _SAME_CELL
        # A correction mostly adds words.
        before, after = re.findall(r"\w+", old), re.findall(r"\w+", new)
        kept = _likeness(before, [word for word in after if word in before])
        return kept >= _SAME_CELL and _likeness(before, after) >= _CORRECTED_CELL


class Definitions:
    """The functions and classes that the cells define at their top level."""

    def __init__(self, notebook: Notebook) -> None:
        self._lines: dict[int | None, list[tuple[range, bool]]] = {}
        defined_later: set[str] = set()
        for cell, node in reversed(list(_definitions(notebook))):
            lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
            self._lines.setdefault(cell, []).append((lines, node.name in defined_later))
            defined_later.add(node.name)

    def holds(self, cell: int | None, line: int) -> bool:
        return any(line in lines for lines, _ in self._lines.get(cell, ()))

    def is_replaced(self, cell: int | None, line: int) -> bool:
        return any(line in lines and replaced for lines, replaced in self._lines.get(cell, ()))


def were_run(lines: Sequence[str], texts: Sequence[str]) -> bool:
    """Whether each of some lines stands in one of the texts, whatever its indent."""
    run = {line.strip() for text in texts for line in text.splitlines()}
    return bool(lines) and all(line.strip() in run for line in lines)


def _likeness(one: list[str], other: list[str]) -> float:
    return SequenceMatcher(None, one, other).quick_ratio()


def _definitions(notebook: Notebook) -> Iterator[tuple[int | None, Any]]:
    for cell, text in notebook.texts.items():
        # The first line of a notebook's Python is the heading of its cell.
        tree = ast.parse(Notebook.of(notebook.path, [text]).python)
        for node in ast.increment_lineno(tree, -1).body:
            if isinstance(node, FUNCTIONS_AND_CLASSES):
                yield cell, node
