"""`torch.distributions`: samples are where the parameters are."""

from __future__ import annotations

from devfix.analysis.devices.meetings import elementwise, meet
from devfix.analysis.devices.run import Run
from devfix.analysis.devices.trails import unknown_call
from devfix.analysis.devices.values import Distribution, Tensor
from devfix.analysis.python.interpreter import LIBRARY, METHODS
from devfix.analysis.python.values import Argument, Call, Method, Value, is_number_or_constant
from devfix.libraries import pytorch
from devfix.libraries.pytorch import SOME


@LIBRARY.on(*pytorch.DISTRIBUTIONS)
def _build(run: Run, name: str, call: Call) -> Value:
    given = [a for a in call if a is not call.keywords.get("validate_args")]
    if call.spread or not given:
        return unknown_call(run, call)
    if all(is_number_or_constant(a.value) for a in given):
        return Distribution(Tensor(run.world.default, 0))
    result = elementwise(run, call.node, given)
    parameters = Tensor(getattr(result, "at", None), getattr(result, "rank", None))
    return Distribution(parameters)


@LIBRARY.on("torch.distributions.kl_divergence", "torch.distributions.kl.kl_divergence")
def _divergence(run: Run, name: str, call: Call) -> Value:
    pair = [each.value for each in call if isinstance(each.value, Distribution)]
    if len(pair) != 2:
        return unknown_call(run, call)
    return Tensor(meet(run, call.node, [Argument(each.parameters, None) for each in pair]))


@METHODS.on(Distribution)
def _method(run: Run, distribution: Distribution, method: Method, call: Call) -> Value:
    at = distribution.parameters.at
    if method.name in ("sample", "rsample"):
        if at is not None and at.trail is None:
            at = at.then(run.step("made", call.node, None, method.name))
        return Tensor(at, SOME if call.arguments else None)
    if method.name == "log_prob" and call.arguments:
        operands = (Argument(distribution.parameters, None), call.arguments[0])
        return Tensor(meet(run, call.node, operands))
    return Tensor(at) if method.name == "entropy" else unknown_call(run, call)
