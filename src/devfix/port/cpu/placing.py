"""The moves at the origins of all that the models meet."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from devfix.analysis.index.syntax import callee_name, keyword, receiver
from devfix.analysis.ties import Origin, Ties
from devfix.data.edits import AppendCall, Insert, RegisterBuffer, Replace, ReplaceMethod
from devfix.data.sites import Site
from devfix.libraries import pytorch
from devfix.planner.batches import all_moved, has_parts
from devfix.planner.tensors import move_at_birth
from devfix.port.cpu.buffers import stores_to_register
from devfix.port.draft import Change
from devfix.port.naming import Namer
from devfix.port.outline import Outline
from devfix.port.ranking import ranked
from devfix.port.snapshot import Snapshot

_CASTS = {dtype: method for method, dtype in pytorch.CAST_METHODS.items()}


class Placing:
    def __init__(
        self, snapshot: Snapshot, ties: Ties, programs: list[list[str]], has_own: bool
    ) -> None:
        """Each of the `programs` is a script with the files that it imports."""
        self.snapshot, self.ties, self.programs = snapshot, ties, programs
        self.namer = Namer(snapshot, self._followers, has_own)
        self._buffers = {
            origin: stores_to_register(snapshot, self.outline(origin.step.site), origin)
            for origin in ties.origins.values()
            if origin.kind == "kept" and origin.step.site.code.path in snapshot.outlines
        }
        for origin, stores in self._buffers.items():
            if not stores:  # it cannot follow its module, so it is made on the device
                ties.followers[origin] |= origin.fillers
                for filler in origin.fillers:
                    filler.is_early |= origin.is_early
        self.moving = ties.moving()

    def outline(self, site: Site) -> Outline:
        return self.snapshot.outlines[site.code.path]

    def _followers(self, outline: Outline, node: ast.AST) -> list[str]:
        if (origin := self.ties.origins.get(node)) and origin.is_early:
            return []
        visits = [
            [(it.name, it.spelling, it.text) for it in visit if self._is_surely_moved(it.origin)]
            for visit in self.ties.sources_in_scope.get(node, ())
        ]
        site = origin.step.site if origin else None
        return ranked(self.snapshot, outline.function(node), site, visits)

    def _is_surely_moved(self, origin: Origin) -> bool:
        if origin.kind == "placed":
            return origin in self.ties.seeds
        return origin in self.moving and not origin.is_data_work

    def changes(self) -> Iterator[Change]:
        """Models come first, so that an owner's device is there for its other methods."""
        wanted = [it for it in self.moving if it.step.site.code.path in self.snapshot.outlines]
        wanted.sort(key=lambda it: (it.kind != "built", it.step.site.span))
        variables: dict[ast.stmt, list[Origin]] = defaultdict(list)
        yield from self._unread_models()
        for origin in wanted:
            if origin.kind == "built":
                yield self._model(origin)
            elif origin.kind == "kept":
                outline = self.outline(origin.step.site)
                yield from ((RegisterBuffer(outline.span(it)),) for it in self._buffers[origin])
            elif origin.kind == "placed" or origin.is_data_work or self._names_its_device(origin):
                continue
            elif origin.sources and all(map(self._has_been_moved, origin.sources)):
                yield from self._kept_in_place(origin)
            elif origin.kind == "variable":
                variables[origin.step.site.statement].append(origin)
            else:
                site = origin.step.site
                yield self._made(origin, self.namer.device(self.outline(site), site.node).text)
        for origins in variables.values():
            yield from self._variables(origins)

    def _names_its_device(self, origin: Origin) -> bool:
        site = origin.step.site
        named = keyword(site.node, "device") if origin.kind == "made" else None
        return named is not None and self.snapshot.settings.is_own_device(self.outline(site), named)

    def _made(self, origin: Origin, device: str) -> Change:
        if callee_name(origin.step.site.node) == "map":
            return self._mapped(origin.step.site, device)
        return (move_at_birth(origin.step, device),)

    def _mapped(self, site: Site, device: str) -> Change:
        """`map(torch.tensor, arrays)` moves each as it is made."""
        assert isinstance(site.node, ast.Call)
        maker, _, *more = site.node.args
        data = "*data" if more else "data"
        each = f"lambda {data}: {self.outline(site).operand(maker)}({data}).to({device})"
        return (Replace(site.code.span(maker), each),)

    def _has_been_moved(self, origin: Origin) -> bool:
        is_loader = origin.kind == "variable" and not isinstance(origin.step.site.node, ast.Name)
        return self._is_surely_moved(origin) and not is_loader

    def _kept_in_place(self, origin: Origin) -> Iterator[Change]:
        """`x.type(torch.FloatTensor)` would bring it back to the CPU."""
        dtype = pytorch.LEGACY_TYPES.get(origin.step.detail.removeprefix("torch."))
        if dtype and callee_name(origin.step.site.node) == "type":
            yield (ReplaceMethod(origin.step.site.span, _CASTS[dtype]),)

    def _model(self, origin: Origin) -> Change:
        """Where it is built, or else where the script gets it from a helper."""
        for step in (origin.step, *origin.returns):
            site = step.site
            outline = self.snapshot.outlines.get(site.code.path)
            if outline and (device := self.namer.at_hand(outline, site.node)):
                return self._move_model(site, device.text)
        site = origin.step.site
        return self._move_model(site, self.namer.device(self.outline(site), site.node).text)

    def _move_model(self, site: Site, device: str) -> Change:
        """After `.type(torch.FloatTensor)`, which would bring it back."""
        outline = self.outline(site)
        if callee_name(site.node) == "map":
            return self._mapped(site, device)
        outer = outline.parents.get(outline.parents[site.node])
        if isinstance(outer, ast.Call) and (receiver(outer), callee_name(outer)) == (
            site.node,
            "type",
        ):
            return (AppendCall(outline.span(outer), "to", device),)
        return (AppendCall(site.span, "to", device),)

    def _unread_models(self) -> Iterator[Change]:
        done = set()
        for site in filter(
            lambda it: it.code.path in self.snapshot.outlines, self.ties.unread_models
        ):
            outline, model = self.outline(site), receiver(site.node)
            if model is None or not is_optimised(outline, site.node) or site.node in done:
                continue
            done.add(site.node)
            bindings = self.snapshot.settings.of(outline, model)
            values = [it.value for it in bindings if it.outline is outline]
            is_built_once = len(bindings) == 1 and values and isinstance(values[0], ast.Call)
            if is_built_once and outline.function(values[0]) is outline.function(model):
                if values[0] not in self.ties.origins and callee_name(values[0]) != "to":
                    device = self.namer.device(outline, values[0]).text
                    yield (AppendCall(outline.span(values[0]), "to", device),)
            else:
                move = f"{outline.text(model)}.to({self.namer.device(outline, model).text})"
                yield (Insert(outline.span(site.statement), move),)

    def _variables(self, origins: list[Origin]) -> Iterator[Change]:
        """One line for all the variables that a statement gives a batch to."""
        site = origins[0].step.site
        outline, statement = self.outline(site), site.statement
        named = [(it.step.site.node, it) for it in origins]
        named = [(node, it) for node, it in named if isinstance(node, ast.Name)]
        if not named or not isinstance(statement, (ast.For, ast.Assign)):
            return
        target = statement.target if isinstance(statement, ast.For) else statement.targets[0]
        named = [pair for pair in named if pair[0] in ast.walk(target)]
        device = self.namer.device(outline, named[0][0]).text if named else ""
        moves = {ast.unparse(node): self._moved(outline, it, device) for node, it in named}
        moves = {name: moved for name, moved in moves.items() if moved}
        if not moves:
            return
        if isinstance(statement, ast.Assign) and list(moves.values()) == [
            f"{ast.unparse(target)}.to({device})"
        ]:
            yield (AppendCall(outline.span(statement.value), "to", device),)
            return
        code = f"{', '.join(moves)} = {', '.join(moves.values())}"
        is_loop = isinstance(statement, ast.For)
        anchor = statement.body[0] if isinstance(statement, ast.For) else statement
        yield (Insert(outline.span(anchor), code, after=not is_loop),)

    def _moved(self, outline: Outline, origin: Origin, device: str) -> str:
        site = origin.step.site
        name, held = ast.unparse(site.node), origin.held
        if all(it.kind == "tensor" and not it.doubtful and not it.others for it in held):
            return f"{name}.to({device})"
        if held[0].kind in ("sequence", "mapping") and (
            whole := all_moved(site, name, held[0], device)
        ):
            return whole
        scope = site.function or outline.tree
        if held[0].kind == "tensor" and not has_parts(scope, {name}, site.statement.lineno):
            return f"{name}.to({device})"
        torch = self.namer.module(outline, "torch", site.node)
        each = f"item.to({device}) if {torch}.is_tensor(item) else item"
        keys = [
            it.slice.value
            for it in ast.walk(scope)
            if isinstance(it, ast.Subscript) and isinstance(it.slice, ast.Constant)
            if getattr(it.value, "id", "") == name
        ]
        if held[0].name == "dict" or (keys and all(isinstance(key, str) for key in keys)):
            return f"{{key: {each} for key, item in {name}.items()}}"
        return f"[{each} for item in {name}]" if held[0].kind == "sequence" else ""


def is_optimised(outline: Outline, parameters: ast.expr) -> bool:
    """Whether a `.parameters()` is given to an optimizer, or is of a model built beside one."""
    model = receiver(parameters)
    if isinstance(model, ast.Name) and outline.file.mentions("optim", "backward"):
        binders = outline.binders(outline.scope_of(model, model.id), model.id)
        if len(binders) == 1 and isinstance(getattr(binders[0], "value", None), ast.Call):
            return True
    return any(".optim" in outline.callee(parent) for _, parent in outline.lineage(parameters))
