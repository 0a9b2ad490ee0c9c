"""Which programs are executed without `--all-programs`.

A program's lot depends on its name alone, so a new fixture does not reshuffle the others.
"""

import hashlib

from known_gaps import CHECKS, GAPS

from devfix.rules.names import RULE_NAMES

# Samples are found and repaired by reading, and only a run finds these.
RUN_ONLY = {"kernel-missing-on-cuda"}
SAMPLED_RULES = tuple(rule for rule in RULE_NAMES if rule not in RUN_ONLY)
SEED = "devfix"
SHARE = 0.25


def lot(sample):
    """A number in [0, 1)."""
    digest = hashlib.sha256(f"{SEED}:{sample.name}".encode()).digest()
    return int.from_bytes(digest[:4], "big") / 2**32


def representatives(samples):
    """For each rule, a bug that only its fix can repair, and that no known gap excuses."""
    chosen = {}
    for sample in sorted(samples, key=lot):
        excused = any((check, sample.name) in GAPS for check in CHECKS)
        if len(sample.rules | sample.also) == 1 and sample.repair != "none" and not excused:
            chosen.setdefault(*sample.rules, sample)
    return chosen


def drawn(samples):
    return {sample for sample in samples if lot(sample) < SHARE}


def executed_bugs(failing):
    return drawn(failing) | set(representatives(failing).values())
