"""What the rewrites of one pass share."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property

from devfix.port.draft import Obstacle
from devfix.port.gpu.conditions import Conditions
from devfix.port.gpu.demands import Demand, demands
from devfix.port.gpu.following import followers
from devfix.port.naming import Namer, is_scripted
from devfix.port.outline import Outline
from devfix.port.snapshot import Snapshot

_SCRIPTED = "TorchScript cannot read a global device; pass this function one"


class Rewriter:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.conditions = Conditions(snapshot.settings)
        self.namer = Namer(snapshot, lambda outline, node: followers(snapshot, outline, node))
        self.obstacles: list[Obstacle] = []

    @cached_property
    def demands(self) -> dict[Outline, list[Demand]]:
        """But for those that a comment keeps."""
        is_silenced = self.snapshot.draft.is_silenced
        return {
            outline: [
                it
                for it in demands(self.snapshot, outline)
                if not is_silenced(outline.span(it.node))
            ]
            for outline in self.snapshot.changeable
        }

    def unguarded(self, *kinds: str) -> Iterator[tuple[Outline, ast.expr]]:
        """The demands that are made whether or not there is CUDA."""
        for outline, own in self.demands.items():
            for kind, node in own:
                if kind in kinds and not self.conditions.is_guarded(outline, node):
                    if self._is_out_of_reach_of_a_device(outline, node):
                        self.give_up(outline, node, _SCRIPTED)
                    else:
                        yield outline, node

    def _is_out_of_reach_of_a_device(self, outline: Outline, node: ast.expr) -> bool:
        if not is_scripted(outline, node):
            return False
        best = followers(self.snapshot, outline, node)[:1]
        return not best or "(" in best[0]

    def give_up(self, outline: Outline, node: ast.expr, reason: str) -> None:
        self.obstacles.append(self.snapshot.draft.obstacle(outline.span(node), reason))
