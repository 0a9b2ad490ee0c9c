"""Joins give unions, tests narrow them, and loops settle. The cases are in narrowing.txt."""

import re
from pathlib import Path

import pytest
from revealing import last_view, options, word

from devfix.data.known import Spelling, device_expression

_, *PARTS = re.split(
    r"^== (.*)\n", Path(__file__).with_name("narrowing.txt").read_text(), flags=re.M
)
CASES = dict(zip(PARTS[::2], PARTS[1::2], strict=True))
LEFT_EARLY = "a path that leaves early keeps only what its own branch changed"
GAPS = {
    "none/kept-in-a-flag": "what a test shows is lost when its result is stored",
    "flag/a-container-that-changes": "a claim about an unknown value outlives a call of its method",
    "exit/what-was-set-before-an-early-return": LEFT_EARLY,
    "exit/what-was-set-before-a-continue": LEFT_EARLY,
    "exit/break-skips-else": "a loop's `else` also runs for the paths that break",
}


def marked(name):
    gap = pytest.mark.xfail(
        name in GAPS, reason=GAPS.get(name, ""), strict=True, raises=AssertionError
    )
    return pytest.param(name, marks=gap)


@pytest.mark.parametrize("name", [marked(name) for name in CASES])
def test_a_value_has_the_options_that_can_reach_it(name):
    lines = enumerate(CASES[name].splitlines(), 1)
    said = {number: line.partition("  # ")[2].split() for number, line in lines if "print(" in line}
    found = options(CASES[name])
    assert said
    assert {line: found[line] or {"never"} for line in said} == {
        line: set(words) for line, words in said.items()
    }


@pytest.mark.parametrize(
    ("value", "first", "others"),
    [
        ("None if a else gpu", "gpu", {"None"}),
        ("0 if a else gpu if b else None", "gpu", {"0", "None"}),
        ("[gpu] if a else gpu", "gpu", {"list"}),
        ("np.ones(3) if a else cpu", "cpu", {"array"}),
        ("None if a else layer", "module", {"None"}),
        ("gpu * 2 if a else gpu", "gpu", set()),
    ],
)
def test_a_union_reaches_known_with_its_most_telling_option_first(value, first, others):
    view, node = last_view(f"x = {value}\nprint(x)\n")
    for known in (view.scope()["x"], view.values()[node]):
        assert (word(known), set(map(word, known.others))) == (first, others)


def test_a_union_inside_a_container_reaches_known():
    view, _ = last_view('x = {"mask": gpu if a else None}\nprint(x)\n')
    assert [word(other) for other in view.scope()["x"].items["mask"].others] == ["None"]


@pytest.mark.parametrize(
    ("test", "offered"), [("b", None), ("x is not None", (Spelling.TENSOR, "x.device"))]
)
def test_a_union_gives_a_fix_its_device_only_where_it_is_narrowed(test, offered):
    view, _ = last_view(f"x = gpu if a else None\nif {test}:\n    print(b)\n")
    assert device_expression("x", view.scope()["x"]) == offered
