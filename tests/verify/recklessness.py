"""The rewrites that devfix would propose if its planner and rules checked nothing."""

import pkgutil
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import pytest
from program_samples import Sample

from devfix import planner, rules
from devfix.analysis.provisos import Provisos
from devfix.config import Settings
from devfix.engine import Workspace
from devfix.engine.drafts import Withheld, patched, patches_of
from devfix.engine.store import Codes
from devfix.verify import Rewrite

# Each safety check, with the answer that lets a rewrite through.
CHECKS = {
    **dict.fromkeys(
        [
            "planner.sharing.breaks_sharing",
            "planner.sharing.escapes",
            "planner.sharing.is_written_later",
            "planner.sharing.is_written_by_a_caller",
            "planner.writes.copies_what_it_was_given",
            "planner.writes.is_stored_into",
            "planner.writes.overwrites_its_input",
            "planner.writes.relies_on_sharing",
            "planner.control_flow.is_avoidable",
            "planner.draws.is_initialised_after",
            "planner.kinds.caller_may_pass_a_number",
            "planner.kinds.is_a_callback",
            "planner.kinds.is_given",
            "planner.kinds.may_become_a_number",
            "planner.kinds.starts_as_a_number",
            "planner.kinds.may_be_pair_or_tensor",
            "planner.callers._may_get_a_module_elsewhere",
            "planner.batches._is_loader_given",
            "planner.batches._is_taken_apart",
            "planner.operands._may_be_none",
            "rules.cuda_in_dataloader._has_other_readers",
            "rules.load_without_map_location._is_kept",
            "rules.load_without_map_location._is_worked_on",
            "rules.unregistered_tensor._is_class_attribute",
            "rules.unregistered_tensor._is_read_from_outside",
        ],
        False,
    ),
    "planner.binding.is_always_bound": True,
    "planner.stores.holds_only_tensors": True,
    "rules.load_without_map_location._is_all_used_on_cpu": True,
    "rules.unregistered_tensor._can_register": True,
}


class Proposal(NamedTuple):
    # The program with this one rewrite made.
    program: Sample
    # The rewrite, and then the others of its pass.
    rewrites: list[Rewrite]
    codes: Codes

    @property
    def text(self):
        return tuple(self.program.files.values())

    @property
    def is_safe(self):
        return self.rewrites[0].finding.fix.safety == "safe"


@contextmanager
def checks_off():
    found = (pkgutil.walk_packages(it.__path__, f"{it.__name__}.") for it in (planner, rules))
    modules = [import_module(it.name) for package in found for it in package]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Provisos, "_holds", lambda self, proviso: True)
        for path, answer in CHECKS.items():
            home, _, name = path.rpartition(".")
            check = getattr(import_module(f"devfix.{home}"), name)
            for module in (it for it in modules if vars(it).get(name) is check):
                patch.setattr(module, name, lambda *_, answer=answer, **__: answer)
        yield


def proposals(sample, folder):
    """Safe or not, apart from those that say that they are meant to change the results."""
    workspace = Workspace(Settings())
    workspace.add([sample.write(folder)])
    findings = filter(workspace.wants, workspace.all_findings())
    codes, rewrites = Codes(workspace.store), []
    for finding in findings:
        try:
            rewrites.append(Rewrite(finding, patches_of(workspace, finding, codes)))
        except Withheld:
            continue
    for rewrite in rewrites:
        fix = rewrite.finding.fix
        if not (fix.retrains or fix.witness.changes):
            sources = patched(workspace, rewrite.patches).items()
            new = {Path(path).relative_to(folder).as_posix(): it.python for path, it in sources}
            others = [it for it in rewrites if it is not rewrite]
            yield Proposal(replace(sample, files=sample.files | new), [rewrite, *others], codes)
