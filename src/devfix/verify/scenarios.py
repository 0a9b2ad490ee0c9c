"""What goes around the user's statements to make each sort of bug show."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from devfix.findings import Stop, Witness
from devfix.known import CPU, UNKNOWN, Known
from devfix.verify import binding
from devfix.verify.draft import Draft
from devfix.verify.expressions import CHECKPOINT, Copier
from devfix.verify.route import Unsliceable, Visit
from devfix.verify.standins import GPU, is_wrapper

DEVICE_ERROR = "|".join(
    (
        "same device|on cpu or on the same|Input type .* and weight type|not at the same device",
        "device type tensor to numpy|to be on cpu|1D CPU int64|RNG state must be",
        "device type for generator|legacy constructor expects|expected TensorOptions",
        "invalid device ordinal|Invalid device id|module must have its parameters",
        "not compiled with CUDA|No CUDA GPUs|no NVIDIA driver|not available|CUDA error",
        "Attempting to deserialize|device string|Tensors of the same index|only dense CPU",
        "Cannot (access accelerator|initialize CUDA)|not linked with support",
    )
)
ASSERTION = "^AssertionError: (?!Torch not compiled|Invalid device id)"


class Operation:
    """The last stop raises a device error."""

    expected = DEVICE_ERROR
    # Whether the keys of a state dict in the file start with "module.", where that is the bug.
    prefixed: bool | None = None

    def __init__(self, witness: Witness) -> None:
        self.witness = witness
        self.changes = set(witness.changes)

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        last = self.witness.stops[-1]
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            copier = draft.copier(visit)
            if any(stop is last for stop in visit.stops):
                self.last(draft, copier)
            else:
                draft.write(copier, following)
                draft.other_uses(visit, following)

    def last(self, draft: Draft, copier: Copier) -> None:
        visit, stop = copier.visit, self.witness.stops[-1]
        node = visit.node(stop)
        attribute = node.func if isinstance(node, ast.Call) else node
        if draft.variant != "after" and node and isinstance(attribute, ast.Attribute):
            # These fail on any machine, so the baseline is what they are meant to do.
            receiver = copier.known(attribute.value)
            if attribute.attr in ("to", "cuda", "cpu") and receiver.kind in _UNMOVABLE:
                self.expected = f"AttributeError: .* no attribute '{attribute.attr}'"
                if draft.variant == "baseline":
                    copier.swaps[node] = attribute.value
            elif is_wrapper(receiver) and attribute.attr not in draft.cast.vocabulary.module:
                self.expected = "AttributeError: 'DataParallel' object has no attribute"
                if parts := binding.dotted(attribute.value):
                    inner = draft.variables.load(
                        visit, [*parts, "module", attribute.attr], "module"
                    )
                    if draft.variant == "baseline":
                        copier.swaps[attribute] = inner
        draft.operation(copier, stop)

    def subject(self, draft: Draft, visit: Visit) -> str:
        parts = binding.dotted(ast.parse(self.witness.subject or "...", mode="eval").body)
        if parts is None:
            raise Unsliceable("the value to check has no plain name")
        return draft.variables.load(visit, parts, "tensor")


_UNMOVABLE = ("sequence", "mapping", "state", "array", "optimizer")


class Placed(Operation):
    """A move's result is dropped, and nothing fails."""

    expected = ASSERTION

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        stop = self.witness.stops[0]
        first = next(visit for visit in visits if any(stop is it for it in visit.stops))
        if draft.variant == "baseline":
            self._move = self._dropped(draft, first)
        for visit in visits:
            if visit is first:
                draft.add(f"{draft.own('wanted')} = {self._move}")
            draft.write(draft.copier(visit))
            draft.other_uses(visit, None)
        subject, wanted = self.subject(draft, first), draft.own("wanted")
        draft.assertion(
            f"({subject}.device, {subject}.dtype) == ({wanted}.device, {wanted}.dtype)",
            f"{self.witness.subject} was not moved",
        )

    def _dropped(self, draft: Draft, visit: Visit) -> str:
        move = visit.node(self.witness.stops[0])
        if move is None:
            raise Unsliceable("the dropped move is no expression")
        source = draft.copier(visit).source(move)
        part = draft.cast.parts.get(self.subject(draft, visit))
        # Where it starts is the caller's choice: search for one from which the move does something.
        if part and (part.known.place is None or part.known.place.kind == "caller"):
            part.known = replace(part.known, kind="tensor", place=None)
        return source


class Trained(Operation):
    """A trainable tensor is moved, which leaves a copy that is not trained."""

    expected = ASSERTION + "|non-leaf Tensor|as parameter"

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        visits = [
            visit
            for visit in visits
            if visit.event != "fails" or visit.edits or len(visit.stops) > 1
        ]
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            draft.write(draft.copier(visit), following)
        subject = self.subject(draft, visits[-1])
        draft.assertion(f"{subject}.is_leaf and {subject}.requires_grad", "it is not a leaf")
        owner = subject.rpartition(".")[0]
        if owner in draft.cast.parts and draft.cast.parts[owner].is_module:
            registered = f"any(p is {subject} for p in {owner}.parameters())"
            draft.assertion(registered, "it is not among the module's parameters")


class Resume(Operation):
    """An optimizer gets state, its module moves, and it steps with another gradient."""

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        draft.variables.follows_moves = False
        if draft.variant == "baseline":
            self._module = _moved_module(draft, visits)
        self._optimizer: str | None = None
        for visit, following in zip(visits, [*visits[1:], None], strict=True):
            events = {stop.event for stop in visit.stops}
            if "restored" in events:
                self._restore(draft, draft.copier(visit))
            elif visit.event == "fails" and not visit.edits:
                draft.heading(visit)
            else:
                self._construct(draft, copier := draft.copier(visit))
                draft.write(copier, following)
        if self._optimizer is None:
            raise Unsliceable("the optimizer's state is not made in a statement that can be copied")
        draft.fails_from = len(draft.lines) + 1
        draft.add(f"give_gradients({self._optimizer}, -0.5)\n{self._optimizer}.step()")

    def _parameters(self, draft: Draft) -> str:
        return f"{draft.variables.load(*self._module, 'module')}.parameters()"

    def _construct(self, draft: Draft, copier: Copier) -> None:
        """An optimizer that the statement builds gets the parameters of the module that moves."""
        for node in ast.walk(copier.visit.statement):
            if isinstance(node, ast.Call) and (copier.target(node.func) or "").startswith(
                "torch.optim."
            ):
                given = [*node.args[:1], *(it.value for it in node.keywords if it.arg == "params")]
                if given and not re.fullmatch(r"[\w.]+\.parameters\(\)", ast.unparse(given[0])):
                    copier.swaps[given[0]] = self._parameters(draft)

    def _restore(self, draft: Draft, copier: Copier) -> None:
        visit = copier.visit
        call = visit.node(next(stop for stop in visit.stops if stop.event == "restored"))
        if not isinstance(call, ast.Call):
            return
        if copier.target(call.func) and isinstance(visit.statement, ast.Assign):
            self._construct(draft, copier)  # Adagrad makes its state as it is built
            draft.write(copier)
            self._optimizer = copier.source(visit.statement.targets[0])
            return
        receiver = getattr(call.func, "value", call.func)
        known, parts = copier.known(receiver), binding.dotted(receiver)
        if parts and (draft.variables.is_made(visit, parts) or draft.variables.has(known)):
            self._optimizer = copier.source(receiver)
        else:
            name = known.name if known.name in draft.cast.vocabulary.names else "torch.optim.Adam"
            momentum = ", momentum=0.9" * (name == "torch.optim.SGD")
            parameters = self._parameters(draft)
            self._optimizer = (
                draft.variables.store(visit, parts, known) if parts else draft.own("optimizer")
            )
            draft.add(f"{self._optimizer} = {name}({parameters}{momentum})")
        if getattr(call.func, "attr", None) == "load_state_dict":
            for state in (*call.args, *(it.value for it in call.keywords)):
                copier.swaps[state] = f"trained_state({self._optimizer})"
            draft.write(copier)
        else:
            draft.heading(visit)
            draft.add(f"give_gradients({self._optimizer}, 1.0)\n{self._optimizer}.step()")


def _moved_module(draft: Draft, visits: list[Visit]) -> tuple[Visit, list[str]]:
    """The path of the module that moves too late. Its stand-in starts on the CPU."""
    for visit in visits:
        for stop in visit.stops:
            move = visit.node(stop) if stop.event == "moved" else None
            for parts in filter(None, map(binding.dotted, ast.walk(move))) if move else ():
                if visit.known(".".join(parts)).kind == "module":
                    part = draft.cast.parts[draft.variables.load(visit, parts, "module")]
                    part.known = replace(part.known, place=CPU)
                    return visit, parts
    raise Unsliceable("the module that moves has no plain name")


class Checkpoint(Operation):
    """The file comes from another machine, or is written for one."""

    def last(self, draft: Draft, copier: Copier) -> None:
        visit, stop = copier.visit, self.witness.stops[-1]
        call = visit.node(stop)
        if stop.event == "saved":
            self.expected = ASSERTION
            draft.operation(copier, stop)
            loaded = f'contents_of(torch.load("{CHECKPOINT}", "cpu", weights_only=False))'
            whole = "isinstance(it, nn.DataParallel) or str(it).startswith('module.')"
            draft.assertion(f"not any({whole} for it in {loaded})", "the file holds a DataParallel")
        elif self._restores(visit):
            self.expected = ASSERTION + "|Error.s. in loading state_dict"
            self.changes.add("format")  # no weights arrived before, so there is nothing to compare
            if draft.variant == "baseline":
                self._model = self._receiver(draft, copier, call)
            draft.operation(copier, stop)
            arrived = f"all(weight.item() == 7 for weight in {self._model}.parameters())"
            draft.assertion(arrived, "the weights were not loaded")
        else:
            self.expected = DEVICE_ERROR + "|^IndexError"
            draft.operation(copier, stop)

    def _restores(self, visit: Visit) -> bool:
        call = visit.version.old.enclosing(self.witness.stops[-1].span)[-1]
        return isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "load_state_dict"

    def _receiver(self, draft: Draft, copier: Copier, call: ast.expr | None) -> str:
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.args):
            raise Unsliceable("the state dict is not passed by position")
        self.prefixed = not is_wrapper(copier.known(call.func.value))
        path = copier.source(call.func.value, "module")
        if part := draft.cast.parts.get(path):
            name = None if self.prefixed else "torch.nn.DataParallel"
            part.known = replace(part.known, kind="module", name=name, items={})
        copier.swaps[call] = call.args[0]
        return path


class Loader(Operation):
    """A dataset's samples must be on the CPU, and each batch must reach the GPU all the same."""

    expected = ASSERTION

    def write(self, draft: Draft, visits: list[Visit]) -> None:
        batches: list[str] = []
        for visit in visits:
            copier = draft.copier(visit)
            if moves := [stop for stop in visit.stops if stop.event == "moved"]:
                for stop in moves:
                    self._sample(draft, copier, stop)
            elif visit.event == "batch" and not visit.edits:
                self._check(draft, batches)
                batches = [path for stop in visit.stops for path in self._batch(draft, visit, stop)]
            else:
                draft.write(copier)
        self._check(draft, batches)

    def _sample(self, draft: Draft, copier: Copier, stop: Stop) -> None:
        visit = copier.visit
        _, start, end = visit.version.forward(stop.span)
        inside = [edit for edit in visit.edits if start <= edit.start <= end]
        node = visit.node(stop, *inside)
        if node is None:
            raise Unsliceable("the dataset's move is no expression")
        draft.heading(visit)
        source = copier.source(node, "tensor")
        for part in draft.cast.parts.values():
            if part.known.place is None and "tensor" in part.roles:
                part.known = replace(part.known, place=CPU)  # data is read into the CPU's memory
        draft.add(f"{draft.own('sample')} = {source}")
        draft.assertion(f'{draft.own("sample")}.device.type == "cpu"', "a sample is on the GPU")

    def _batch(self, draft: Draft, visit: Visit, stop: Stop) -> Iterator[str]:
        """The loop's variables that held GPU tensors, which now come from the loader on the CPU."""
        target = visit.node(stop)
        for name in sorted(binding.names_in(target)) if target else ():
            known = visit.known(name)
            known = Known("tensor", GPU) if known == UNKNOWN else known
            if known == _on_cpu(known) and known.kind != "tensor":
                continue
            source = draft.variables.hole(visit, f"{name}_from_loader", "tensor", _on_cpu(known))
            path = draft.variables.store(visit, [name], UNKNOWN)
            draft.add(f"{path} = {source}")
            yield path

    def _check(self, draft: Draft, batches: list[str]) -> None:
        for path in batches:
            moved = f"any(it.device == gpu for it in contents_of({path}) if torch.is_tensor(it))"
            draft.assertion(moved, "the batch is no longer on the GPU")


def _on_cpu(known: Known) -> Known:
    items = {key: _on_cpu(item) for key, item in known.items.items()}
    return replace(known, place=known.place and CPU, items=items)


SCENARIOS = {
    "operation": Operation,
    "placed": Placed,
    "trained": Trained,
    "resume": Resume,
    "checkpoint": Checkpoint,
    "loader": Loader,
}
