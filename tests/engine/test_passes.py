"""The passes, driven by made-up findings: each call `name()` in the text is a bug."""

import ast
import os
from dataclasses import dataclass

import pytest

from devfix.data.code import Span
from devfix.data.edits import Replace, Wrap
from devfix.data.findings import Finding, Fix, Proof, Stop, Witness
from devfix.engine import Workspace
from devfix.engine.passes import Policy, repair
from devfix.sources import Position, Script


@dataclass
class Bug:
    """It is fixed by calling `becomes` instead, or by wrapping it. `unless` text hides it."""

    becomes: str | None = None
    wrapper: str | None = None
    unless: str = "\0"
    machine: int = 1
    scenario: str = "operation"
    safety: str = "safe"
    # The fix also renames the calls of this name, in every file.
    partner: str | None = None
    # The offsets of the operation that fails, if that is not the call itself.
    fails: tuple[int, int] | None = None


def finder(bugs):
    def find(workspace):
        codes = [workspace.store.current(path).code() for path in workspace.files]
        calls = [
            (node.func.id, code, node)
            for code in codes
            for node in ast.walk(code.tree)
            if isinstance(node, ast.Call)
        ]
        findings = []
        for name, code, node in calls:
            bug = bugs.get(name)
            if bug is None or bug.unless in code.text:
                continue
            edits = [Replace(code.span(node.func), bug.becomes)] if bug.becomes else []
            edits += [Wrap(code.span(node), bug.wrapper)] if bug.wrapper else []
            edits += [Replace(c.span(n.func), "ok") for own, c, n in calls if own == bug.partner]
            failure = Span(code.path, *bug.fails) if bug.fails else code.span(node)
            witness = Witness(bug.scenario, bug.machine, (Stop("fails", failure, {}, {}),))
            risk = "a risk" if bug.safety == "unsafe" else None
            fix = Fix("title", tuple(edits), witness, risk) if edits else None
            span = code.span(node)
            findings.append(
                Finding("discarded-move", frozenset(), name, span, bug.machine, fix=fix)
            )
        return sorted(findings, key=lambda finding: finding.span)

    return find


def repaired(text, bugs, **policy):
    """The new text, and the reports by the name of their bug."""
    workspace = Workspace()
    workspace.open(Script("/a.py", text))
    result = repair(workspace, Policy(**policy), finder(bugs))
    assert workspace.store.current("/a.py").python == text
    new = result.changes["/a.py"][1].python if result.changes else text
    return new, {report.message: report for report in result.reports()}


def test_overlapping_edits_wait_for_the_next_pass():
    bugs = {
        "a": Bug(wrapper="safe(__it__)", unless="safe("),
        "b": Bug("fine", partner="a"),
    }
    seen = []
    verifier = Verdicts(lambda text, finding: seen.append(text) or Proof("verified"))
    assert repaired("a(b())", bugs, verifier=verifier)[0] == "safe(ok(fine()))"
    assert seen == ["a(b())", "safe(a(b()))"]


def test_an_uncovered_bug_is_fixed_too_and_placed_in_the_text_as_read():
    bugs = {"a": Bug("a_much_longer_name"), "b": Bug("ok", unless="a(")}
    text, reports = repaired("a(); b()\n", bugs)
    assert text == "a_much_longer_name(); ok()\n"
    assert reports["b"].location[2:] == (1, 6, 1, 9)
    assert reports["b"].fix.lines == ("a_much_longer_name(); ok()",)
    assert reports["a"].fixed and reports["b"].fixed


def test_a_fix_that_leaves_its_finding_is_withdrawn_and_the_rest_stay():
    text, reports = repaired("a()\nb()\n", {"a": Bug(wrapper="f(__it__)"), "b": Bug("ok")})
    assert text == "a()\nok()\n"
    assert reports["a"].fix.withheld == "the finding was still there after it"


def test_fixes_that_undo_each_other_stop():
    text, reports = repaired("a()\n", {"a": Bug("b"), "b": Bug("a")})
    assert (text, reports["a"].fixed) == ("a()\n", False)


@pytest.mark.parametrize("machine", [1, 2])
def test_uncovering_a_bug_with_no_fix_is_no_reason_to_withdraw(machine):
    text, reports = repaired("a()\nb()\n", {"a": Bug("ok"), "b": Bug(unless="a(", machine=machine)})
    assert text == "ok()\nb()\n"
    assert (reports["a"].fixed, reports["b"].fixed) == (True, False)


@pytest.mark.parametrize(
    ("text", "cured", "new"),
    [
        ("z()\na()\nb()\n", Bug("ok"), Bug(unless="a(", machine=0)),
        ("z()\na()\nb()\n", Bug("ok", scenario="placed"), Bug(unless="a(")),
        ("b()\na()\nz()\n", Bug("ok"), Bug(unless="a(")),
        ("if c:\n  a()\nelse:\n  b()\n  z()\n", Bug("ok"), Bug(unless="a(")),
    ],
    ids=["another machine", "the cured bug was silent", "earlier", "the other branch"],
)
def test_only_the_fix_that_breaks_what_worked_is_withdrawn(text, cured, new):
    result, reports = repaired(text, {"a": cured, "b": new, "z": Bug("ok", scenario="placed")})
    assert result == text.replace("z()", "ok()")
    assert reports["a"].fix.withheld == "it would cause a new failure: b"
    assert "b" not in reports


def test_a_failure_that_the_next_pass_cures_is_no_reason_to_withdraw():
    bugs = {"a": Bug("ok", scenario="placed"), "b": Bug("fine", unless="a(")}
    assert repaired("a()\nb()\n", bugs)[0] == "ok()\nfine()\n"


def test_a_chain_that_ends_in_a_failure_is_withdrawn_from_its_start():
    bugs = {"a": Bug("ok", scenario="placed"), "b": Bug("c", unless="a("), "c": Bug()}
    assert repaired("a()\nb()\n", bugs)[0] == "a()\nb()\n"


def test_an_edit_that_does_not_parse_is_withheld_and_the_rest_are_made():
    text, reports = repaired("a()\nb()\n", {"a": Bug("not valid ("), "b": Bug("ok")})
    assert (text, reports["a"].fixed) == ("a()\nok()\n", False)


class Verdicts:
    def __init__(self, proof):
        self.proof = proof

    def prove(self, rewrites, codes):
        return (self.proof(codes["/a.py"].text, rewrite.finding) for rewrite in rewrites)


@pytest.mark.parametrize(
    ("proof", "safety", "require", "written"),
    [
        (Proof("verified"), "safe", True, True),
        (Proof("verified"), "unsafe", False, True),
        (Proof("refuted"), "safe", False, False),
        (Proof("unverified"), "safe", False, True),
        (Proof("unverified"), "safe", True, False),
        (Proof("unverified"), "unsafe", False, False),
        (Proof("unverified", cured=True), "unsafe", False, True),
        (Proof("unverified", cured=True), "unsafe", True, False),
        (Proof("unverified", never_failed=True), "safe", False, False),
    ],
)
def test_the_proof_decides_what_is_written(proof, safety, require, written):
    verifier = Verdicts(lambda text, finding: proof)
    bugs = {"a": Bug("ok", safety=safety)}
    text, reports = repaired("a()", bugs, unsafe=True, verifier=verifier, require_verified=require)
    assert (text, reports["a"].proof) == ("ok()" if written else "a()", proof)


@pytest.mark.parametrize("unsafe", [False, True])
def test_a_safe_fix_with_a_use_out_of_sight_waits_for_unsafe_fixes(unsafe):
    verifier = Verdicts(lambda text, finding: Proof("unverified", cured=True))
    text, _ = repaired("a()", {"a": Bug("ok")}, unsafe=unsafe, verifier=verifier)
    assert text == ("ok()" if unsafe else "a()")


def test_a_fix_whose_proof_still_fails_is_partial():
    verifier = Verdicts(lambda text, finding: Proof("unverified", still_fails=True))
    text, reports = repaired("a()", {"a": Bug("ok")}, verifier=verifier)
    assert (text, reports["a"].fixed, reports["a"].fix.partial) == ("ok()", False, True)


def test_an_internal_error_in_one_proof_spares_the_rest():
    verifier = Verdicts(lambda text, finding: {"b": Proof("verified")}[finding.message])
    text, reports = repaired("a()\nb()\n", {"a": Bug("ok"), "b": Bug("ok")}, verifier=verifier)
    assert (text, reports["a"].fix.withheld) == ("a()\nok()\n", "an internal error")


def test_a_fix_is_not_written_without_the_one_that_it_was_proved_with():
    class Together:
        def prove(self, rewrites, codes):
            for rewrite in rewrites:
                holds = rewrite.finding.message == "a" and len(rewrites) == 2
                yield Proof("verified" if holds else "refuted")

    bugs = {"a": Bug("ok", fails=(0, 11)), "b": Bug("ok", fails=(0, 11))}
    assert repaired("f(a(), b())", bugs, verifier=Together())[0] == "f(a(), b())"


def test_a_joint_proof_is_made_again_when_another_fix_is_withheld():
    class Joint:
        def prove(self, rewrites, codes):
            for rewrite in rewrites:
                holds = rewrite.finding.message == "a" and len(rewrites) == 2
                yield Proof("verified" if holds else "refuted", joint=holds)

    bugs = {"a": Bug("ok"), "b": Bug("ok")}
    assert repaired("a()\nb()\n", bugs, verifier=Joint())[0] == "a()\nb()\n"


def test_an_unsafe_fix_waits_for_its_flag():
    assert repaired("a()", {"a": Bug("ok", safety="unsafe")})[0] == "a()"


def test_a_refuted_fix_is_tried_again_once_its_file_has_changed():
    def proof(text, finding):
        return Proof("refuted" if finding.message == "b" and "a(" in text else "verified")

    bugs = {"a": Bug("ok"), "b": Bug("ok")}
    assert repaired("a()\nb()\n", bugs, verifier=Verdicts(proof))[0] == "ok()\nok()\n"


class TestAFixAcrossFiles:
    @pytest.fixture(autouse=True)
    def files(self, project):
        self.paths = [project("a.py", "save()\n"), project("b.py", "load()\n")]

    def fix(self, **policy):
        workspace = Workspace()
        workspace.add(["."])
        result = repair(workspace, Policy(**policy), finder({"save": Bug("ok", partner="load")}))
        result.write()
        assert sorted(os.listdir()) == ["a.py", "b.py"]
        (report,) = result.reports()
        assert report.fix.applied == report.fixed
        return [path.read_text() for path in self.paths], report.fixed

    def test_is_written_whole(self):
        assert self.fix() == (["ok()\n", "ok()\n"], True)

    def test_waits_if_one_file_was_not_given(self):
        assert self.fix(only_in={str(self.paths[0])}) == (["save()\n", "load()\n"], False)

    def test_waits_if_one_file_ignores_the_rule(self):
        self.paths[1].write_text("load()  # devfix: ignore\n")
        assert self.fix() == (["save()\n", "load()  # devfix: ignore\n"], False)

    def test_is_not_written_if_one_file_is_read_only(self):
        self.paths[1].chmod(0o444)
        assert self.fix() == (["save()\n", "load()\n"], False)

    def test_is_taken_back_if_the_second_rename_fails(self, monkeypatch):
        real = os.replace

        def replace(source, target):
            if target.endswith("b.py"):
                raise OSError(5, "Input/output error")
            real(source, target)

        monkeypatch.setattr(os, "replace", replace)
        assert self.fix() == (["save()\n", "load()\n"], False)


@pytest.mark.parametrize(
    ("old", "new", "edits"),
    [
        ("f(x)\ng()\n", "y = f(x)\ng(1)\n", [((1, 1), (1, 1), "y = "), ((2, 3), (2, 3), "1")]),
        ("a\r\nb\r\n", "a\nb\r\n", [((1, 2), (2, 1), "\n")]),
        ("a\nb\n", "a\nnew\nb\n", [((2, 1), (2, 1), "new\n")]),
    ],
)
def test_text_edits_are_small_and_never_split_a_line_end(old, new, edits):
    assert Script("/a", old).edits_to(Script("/a", new)) == [
        (Position(None, *start), Position(None, *end), text) for start, end, text in edits
    ]
