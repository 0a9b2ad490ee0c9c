"""Which options of a union are left on a path."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from devfix.analysis.python.values import Claim, Guard, Option, Union, Value

TAKEN = "taken"
_MOST_SOURCES = 4


class Copy:
    """The identity of an option that a join took from another union.

    It is ruled out with its sources. They are not with it, since the other side may be the one.
    """

    __slots__ = ("sources",)

    def __init__(self, source: object) -> None:
        self.sources: tuple[object, ...] = (source, *sources_of(source))[:_MOST_SOURCES]


def sources_of(identity: object) -> tuple[object, ...]:
    return identity.sources if isinstance(identity, Copy) else ()


def claims_of(guards: Iterable[Guard]) -> list[Claim]:
    return [claim for guard in guards for claim in guard.claims]


class Shown(dict[int, list[Claim]]):
    """The claims of some guards, by the identity of their subjects."""

    def __init__(self, guards: Iterable[Guard]) -> None:
        for guard in guards:
            for claim in guard.claims:
                self.setdefault(id(claim.subject), []).append(claim)

    def contradicts(self, claims: Iterable[Claim]) -> bool:
        for subject, relation, other, holds in claims:
            for claim in self.get(id(subject), ()):
                if claim.relation != relation:
                    continue
                if (
                    claim.holds != holds
                    if claim.other == other
                    else relation in ("==", "is") and holds and claim.holds
                ):
                    return True
        return False

    def rules_out(self, option: Option) -> bool:
        # All that is ever claimed of an option is that it is not the one.
        if any(id(each) in self for each in (option.identity, *sources_of(option.identity))):
            return True
        return any(self.contradicts(guard.claims) for guard in option.guards)


class Path(list[Guard]):
    """The undecided conditions that lead to a place. It changes only at its end."""

    _last: tuple[int, Guard | None] = (0, None)
    _shown = Shown(())

    def shown(self) -> Shown:
        last = self[-1] if self else None
        if self._last[0] != len(self) or self._last[1] is not last:
            self._last, self._shown = (len(self), last), Shown(self)
        return self._shown


def claims_if_only(union: Union, kept: Sequence[Option]) -> tuple[Claim, ...]:
    """What follows if a test leaves only these options: a lone one brings its conditions along."""
    left = {id(option.identity) for option in kept}
    gone = (option for option in union.options if id(option.identity) not in left)
    implied = claims_of(kept[0].guards) if len(kept) == 1 else ()
    return (*(Claim(option.identity, TAKEN, None, False) for option in gone), *implied)


def narrowed(union: Union, shown: Shown) -> Value:
    """The union without the options that are ruled out."""
    left = [option for option in union.options if not shown.rules_out(option)] if shown else ()
    return union if len(left) in (0, len(union.options)) else union_of(left)


def union_of(options: Sequence[Option]) -> Value:
    return options[0].value if len(options) == 1 else Union(tuple(options))


def mapped(value: Value, change: Callable[[Value], Value]) -> Value:
    """The value, or the union with each of its options, changed."""
    if type(value) is not Union:
        return change(value)
    changed = tuple(Option(change(it.value), it.guards, it.identity) for it in value.options)
    return value if changed == value.options else Union(changed)
