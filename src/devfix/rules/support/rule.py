"""What a rule is, and how facts reach it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from devfix.data.code import Span
from devfix.data.facts import Clash, Fact
from devfix.data.findings import Finding, Fix, Related
from devfix.data.grades import doubt
from devfix.rules.support.hidden_builtins import minding_builtins
from devfix.rules.support.strays import Stray, group

F = TypeVar("F", bound=Fact)
StrayHandler = Callable[[Stray], "Finding | None"]


@dataclass
class Rule:
    """`rule = Rule(__name__)` at the top of a file in `rules/` names the rule after the file."""

    module: str
    handlers: dict[type[Fact], Callable[[Any], Finding | None]] = field(default_factory=dict)
    stray_handler: tuple[int, StrayHandler] | None = None

    def on(self, kind: type[F]) -> Callable[[Callable[[F], Finding | None]], None]:
        """Read every fact of one kind."""

        def register(handler: Callable[[F], Finding | None]) -> None:
            self.handlers[kind] = handler

        return register

    def on_stray(self, order: int) -> Callable[[StrayHandler], None]:
        """Be offered each value that is on the wrong device. The lowest order to take it wins."""

        def register(handler: StrayHandler) -> None:
            self.stray_handler = (order, handler)

        return register

    def finding(
        self,
        fact: Fact,
        span: Span,
        message: str,
        label: str = "",
        related: Iterable[Related] = (),
        fix: Fix | None = None,
        advice: str | None = None,
    ) -> Finding:
        name = self.module.rpartition(".")[2].replace("_", "-")
        others = tuple(
            {each.span: each for each in related if not _coincides(each.span, span)}.values()
        )
        fix = fix and minding_builtins(fix, fact)
        advice = None if fix else advice
        found = Finding(name, fact.basis, message, span, fact.machine, label, others, fix, advice)
        _, *callers = fact.site.stack()
        calls = tuple(it.span for it in callers if it.code.path != span.path)
        found = replace(found, entry=fact.entry, backend=fact.backend, calls=calls)
        return found.resting_on(fact.basis)

    def stray_finding(
        self, stray: Stray, message: str, label: str, fix: Fix | None, advice: str
    ) -> Finding:
        message = f"on a Mac, {message}" if stray.first.on.is_mac else message
        found = self.finding(stray.first, stray.span, message, label, stray.related(), fix, advice)
        site = stray.first.site
        return replace(found, operand=site.code.span(stray.first.stray.node or site.node))


def _coincides(first: Span, second: Span) -> bool:
    return first.contains(second) or second.contains(first)


def apply_rules(rules: Sequence[Rule], facts: Sequence[Fact]) -> Iterator[Finding]:
    seen = set()
    for fact in sorted(facts, key=lambda fact: doubt(fact.basis)):
        key = (type(fact), fact.site.node, fact.on, fact.site.caller is None)
        if key not in seen:
            seen.add(key)
            for rule in rules:
                if (handler := rule.handlers.get(type(fact))) and (finding := handler(fact)):
                    yield finding
    takers = sorted(
        (rule.stray_handler for rule in rules if rule.stray_handler), key=lambda t: t[0]
    )
    for stray in group([fact for fact in facts if isinstance(fact, Clash)]):
        if finding := next(filter(None, (handler(stray) for _, handler in takers)), None):
            yield finding
