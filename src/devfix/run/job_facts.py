"""The faults of a job's ranks, as facts."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from devfix.analysis.guesses import LOCAL_RANK_NAME
from devfix.cuda.trace.stacks import Json
from devfix.data.facts import Fact, GlobalRank, MisplacedReplica, SharedGpu, Strided
from devfix.data.known import CPU, Place
from devfix.data.sites import Site
from devfix.planner.ranks import first_gpu_named, rank_in, reads_local_rank
from devfix.run.operands import expression_giving, operands_of
from devfix.run.sites import Sites, known


class JobFacts:
    """One cause makes many faults. Each of them is given the fact of the first."""

    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._first: dict[object, Fact] = {}

    def fact(self, fault: Json, site: Site) -> Fact | None:
        """None for a fault that is not of the job's making."""
        job, kind, gpus = fault["job"], fault["kind"], fault["gpus"]
        if job is None:
            return None
        if kind.startswith("strided"):
            nodes = operands_of(site)
            node = _only(nodes) or expression_giving(site, nodes, fault["strays"][0]["known"], ())
            if node is None and len(nodes) > 1:
                node = nodes[kind == "strided input"]
            return Strided(site, gpus, fault["operation"], node, kind == "strided output")
        if kind == "unplaced":
            start = self._sites.of(job["started"])
            return MisplacedReplica(site, gpus, CPU, Place("gpu", fault["place"]), start=start)
        if kind == "missing":
            return self._global_rank(fault, site)
        if shared := self._shared(fault, site):
            return shared
        if (wrapper := job["wrapper"]) and (built := self._sites.of(wrapper["built"])):
            here, wanted = (Place("gpu", wrapper[key]) for key in ("place", "wanted"))
            move = self._sites.of(wrapper["moved"])
            fact = MisplacedReplica(built, gpus, here, wanted, move)
            return self._first.setdefault((move or built).span, fact)
        # What such a module computes is on the wrong GPU too.
        placings = map(self._placing, filter(None, (*fault["strays"], fault["partner"])))
        known_causes = (self._first.get(it.span) for it in placings if it)
        return next(filter(None, known_causes), None) if kind == "combine" else None

    def _placing(self, operand: Json) -> Site | None:
        steps = operand["steps"]
        return self._sites.of(steps[0]["stack"], steps[0]["detail"]) if steps else None

    def _global_rank(self, fault: Json, site: Site) -> Fact | None:
        job = fault["job"]
        if not fault["gpus"] or job["local_rank"] in (None, fault["place"]):
            return None
        if rank_in(site) is None:
            return self._first.get(fault["place"])
        fact = GlobalRank(site, fault["gpus"], local_names(job, site))
        self._first.setdefault(fault["place"], fact)
        return fact

    def _shared(self, fault: Json, site: Site) -> Fact | None:
        job, is_duplicate = fault["job"], fault["kind"] == "shared"
        operands = [it for it in (*fault["strays"][:1], fault["partner"]) if it]
        places = {known(it["known"]).place for it in operands}
        own = Place("gpu", job["own_gpu"])
        if not is_duplicate and not (job["own_gpu"] and places == {Place("gpu", 0), own}):
            return None
        if fault["place"] > 0 or (fault["rank"] > 0 and not job["own_gpu"]):
            return None  # there are more ranks than GPUs
        first = next((it for it in operands if it["known"]["place"] == 0), None)
        placed = self._placing(first) if first else None
        if placed is not None and placed.node is site.node:
            placed = None  # the call itself put it there
        named = placed and first_gpu_named(placed)
        if not (is_duplicate or named):
            return None
        has_chosen = job["current_gpu"] == job["own_gpu"] != 0
        start, names = self._sites.of(job["started"]), local_names(job, site)
        fact = SharedGpu(site, fault["gpus"], placed, start, names, has_chosen, not is_duplicate)
        is_numbered = named is not None and "0" in ast.unparse(named.node).rpartition("cuda")[2]
        return self._first.setdefault(named.span if named and is_numbered else "bare", fact)


def local_names(job: Json, site: Site) -> frozenset[str]:
    """On one machine a global rank has the same value, so the name or the code must say so too."""
    statements = (it for call in site.stack() for it in ast.walk(call.code.tree))
    read = {reads_local_rank(it) for it in statements if isinstance(it, ast.Assign)}
    return frozenset(it for it in job["local_names"] if it in read or LOCAL_RANK_NAME.fullmatch(it))


def _only(nodes: Sequence[ast.expr]) -> ast.expr | None:
    return nodes[0] if len(nodes) == 1 else None
