"""Where paths meet: one value for two that are alike, and a union of two that are not."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from devfix.analysis.python.interpreter import Fresh, Interpreter, Sides
from devfix.analysis.python.store import Changes
from devfix.analysis.python.unions import Copy, Shown, sources_of, union_of
from devfix.analysis.python.values import (
    NUMBER,
    REST,
    UNKNOWN,
    Const,
    Guard,
    Items,
    Map,
    Option,
    Ref,
    Seq,
    Text,
    Union,
    Value,
    is_number,
)

MOST_MEMBERS = 16
MOST_OPTIONS = 6
_MOST_GUARDS = 6
_DEEPEST = 4
_NO_SIDES: Sides = ((), ())


def merge(run: Interpreter, first: Changes, second: Changes, sides: Sides = _NO_SIDES) -> None:
    """Join what two branches changed. `sides` are the conditions that lead to each."""
    for slot in {**first, **second}:
        cells, key, _ = first.get(slot) or second[slot]
        a = first[slot][2] if slot in first else cells.get(key)
        b = second[slot][2] if slot in second else cells.get(key)
        if a is None or b is None:
            value = a or b
            if value is not None:
                run.reading.unsure[slot] = (value, run.clock)
        else:
            value = join(run, a, b, sides, (slot in first, slot in second))
        run.store(cells, key, value)


def join_all(run: Interpreter, values: Iterable[Value]) -> Value:
    result: Value | None = None
    for value in values:
        result = value if result is None else join(run, result, value)
    return result or UNKNOWN


def join(
    run: Interpreter,
    a: Value,
    b: Value,
    sides: Sides = _NO_SIDES,
    fresh: Fresh = (False, False),
    depth: int = 0,
) -> Value:
    if a is b:
        return a
    if type(a) is not Union and type(b) is not Union:
        merged = _merged(run, a, b, sides, fresh, depth)
        if merged is not None:
            return merged
    options = _options(a, sides[0])
    for new in _options(b, sides[1]):
        for position, old in enumerate(options):
            merged = old.value
            if merged is not new.value:
                merged = _merged(run, old.value, new.value, sides, fresh, depth)
            if merged is not None:
                shared = tuple(g for g in old.guards if any(g is other for other in new.guards))
                common = [it for it in sources_of(old.identity) if it in sources_of(new.identity)]
                options[position] = Option(merged, shared, Copy(common[0]) if common else object())
                break
        else:
            options.append(new)
    for option in options[MOST_OPTIONS:]:
        run.escape(option.value)  # nothing that is done to the union would reach it
    if len(options) > MOST_OPTIONS:
        run.escape(options[MOST_OPTIONS - 1].value)
        options[MOST_OPTIONS - 1 :] = [Option(run.opaque(), (), object())]
    return union_of(options)


def _options(value: Value, given: tuple[Guard, ...]) -> list[Option]:
    if type(value) is not Union:
        return [Option(value, given, object())]
    shown = Shown(given)
    left = [option for option in value.options if not shown.rules_out(option)] or value.options
    return [
        Option(it.value, (*it.guards, *given)[-_MOST_GUARDS:], Copy(it.identity)) for it in left
    ]


def _merged(
    run: Interpreter, a: Value, b: Value, sides: Sides, fresh: Fresh, depth: int
) -> Value | None:
    """One value that stands for both; None if they are of different kinds."""
    if isinstance(a, Const) and isinstance(b, Const) and _is_same(a.value, b.value):
        return a
    if (blended := run.blend(a, b, sides, fresh)) is not None:
        return blended
    if a is UNKNOWN or b is UNKNOWN:
        run.escape(a)
        run.escape(b)
        return UNKNOWN
    if is_number(a) and is_number(b):
        return NUMBER
    if isinstance(a, Ref) and isinstance(b, Ref) and a.name == b.name:
        return a
    if isinstance(a, Text) and isinstance(b, Text) and a.pattern == b.pattern:
        return a
    if type(a) is not type(b) or not isinstance(a, (Items, Seq, Map)):
        return None
    if depth >= _DEEPEST:
        run.escape(a)
        run.escape(b)
        return UNKNOWN

    def inner(x: Value, y: Value) -> Value:
        return join(run, x, y, sides, fresh, depth + 1)

    if isinstance(a, Items) and isinstance(b, Items):
        return _merged_items(run, a, b, inner)
    if isinstance(a, Seq) and isinstance(b, Seq):
        items = _merged_items(run, a.items, b.items, inner)
        return run.sequence(a.kind if a.kind == b.kind else "iterator", items.members, items.exact)
    assert isinstance(a, Map) and isinstance(b, Map)
    cells = run.mapping({**a.cells, **b.cells}.items()).cells
    for key in a.cells.keys() & b.cells.keys():
        cells[key] = inner(a.cells[key], b.cells[key])
    if a.cells.keys() != b.cells.keys():
        cells.setdefault(REST, UNKNOWN)
    return type(a)(cells)


def _is_same(a: object, b: object) -> bool:
    """`True == 1`, but `is` and `isinstance` tell them apart."""
    return a == b and type(a) is type(b)


def _merged_items(
    run: Interpreter, a: Items, b: Items, inner: Callable[[Value, Value], Value]
) -> Items:
    if a.exact and b.exact and len(a.members) == len(b.members):
        return Items(tuple(map(inner, a.members, b.members)), True)
    return Items(bounded(run, dict.fromkeys(a.members + b.members)), False)


def bounded(run: Interpreter, values: Iterable[Value]) -> tuple[Value, ...]:
    """At most `MOST_MEMBERS` values that stand for all of them."""
    kept = tuple(values)
    if len(kept) <= MOST_MEMBERS:
        return kept
    half = MOST_MEMBERS // 2
    return (*kept[:half], join_all(run, kept[half:]))


def across(run: Interpreter, union: Union, action: Callable[[Value], Value]) -> Value:
    """Do something to each option that is not None, and join the results.

    Only one option is really there, so what is done to each holds for all paths that have it.
    """
    options = [o for o in union.options if getattr(o.value, "value", 0) is not None]
    several = len(options) > 1
    depth = len(run.path)
    result: Value | None = None
    earlier: tuple[Guard, ...] = ()
    run.choosing += several
    for option in options:
        for guard in option.guards if several else ():
            # Its test chose the option, and is no test around what is done to it.
            run.path.append(guard if run.is_worth_keeping(guard) else Guard(None, 0, guard.claims))
        value = action(option.value)
        del run.path[depth:]
        if result is None:
            result, earlier = value, option.guards
        else:
            result, earlier = join(run, result, value, (earlier, option.guards)), ()
    run.choosing -= several
    return result or UNKNOWN
