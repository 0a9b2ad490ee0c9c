"""Which operands of an operation must be together, and where its result is."""

import ast
import inspect
import re
from collections import defaultdict

import torch
from agreement import evaluate, fails, reported
from checking import IS_DESCRIBED, IS_OLD, check, find, is_on_gpu, spellings
from operation_samples import SCALARS, TENSOR, sample, tensor, written
from operator_list import is_excluded, mixing_operators, signatures, tensor_parameters

from devfix.cuda.placement import NAMED_CPU_SCALARS
from devfix.cuda.versions import RELEASE
from devfix.libraries import pytorch_operations as tables

LISTED = {
    *tables.MIXING,
    *tables.SAME_RANK,
    *tables.RESHAPING,
    *tables.SPLITTING,
    *tables.EXTREMES,
    *(name.removesuffix("_") for name in tables.FILLING - {"normal_"}),
}
UNUSABLE = {
    *("torch.solve", "torch.lstsq", "torch.Tensor.solve", "torch.Tensor.lstsq"),  # they only raise
    "torch.linalg.polar",  # a decomposition of one matrix
    "torch.fill",  # old releases list it as a factory, so it is given a `device` that it refuses
}
# Operands, by position, for which the emulator does not show what CUDA does.
NOT_SHOWN = {
    ("l1_loss", 2): "torch drops `weight` when a function mode is on",
}
# The tables allow what a later release allows. `mse_loss` does once it has a `weight`.
SCALARS_SINCE = {name: since for name, (since, _) in NAMED_CPU_SCALARS.items()} | {
    "mse_loss": (2, 6)
}
SCALAR_NOT_SHOWN = {
    **NOT_SHOWN,
    ("scaled_dot_product_attention", 3): "it depends on the kernel that attention picks",
    ("soft_margin_loss", 1): "the emulator sees one operator, where CUDA multiplies by the target",
}


def forms(name):
    """Each function and method of that name, the in-place ones too, with its arguments."""
    for spelling, function in (spellings(name) | spellings(f"{name}_")).items():
        arguments = sample(spelling)
        if IS_OLD and inspect.isfunction(function) and not spelling.startswith("torch.Tensor"):
            for keyword in set(re.findall(r"(\w+)=", arguments)) - {*signatures(function)[0]}:
                arguments = re.sub(rf", {keyword}=\w+", "", arguments)
        if spelling not in UNUSABLE:
            yield spelling, arguments


def call(spelling, arguments, tensors=None, on_cpu=()):
    """The source of a call. A method's receiver is the first argument."""
    tensors = tensors or TENSOR.findall(arguments)
    owner, _, name = spelling.rpartition(".")
    if owner != "torch.Tensor":
        return written(f"{spelling}({arguments})", tensors, on_cpu)
    receiver, _, rest = arguments.partition(", ")
    if name == "where":
        receiver, rest = "SQUARE", "MASK, SQUARE"
        tensors = [tensors[1], tensors[0], tensors[2]]
        on_cpu = [(1, 0, 2)[at] for at in on_cpu]
    return written(f"{receiver}.{name}({rest})", tensors, on_cpu)


def usual_form(name):
    """The function that programs call: a few in `torch` itself are internal, with other orders."""
    order = ("torch.nn.functional", "torch", "torch.linalg", "torch.special")
    found = dict(forms(name))
    names = (f"{prefix}.{name}" for prefix in order)
    return next(((each, found[each]) for each in names if each in found), None)


def mixing():
    """The operations of the table that this release has, each in its usual form."""
    return [(name, it, *form) for name, it in tables.MIXING.items() if (form := usual_form(name))]


def forms_under_test():
    for name in sorted((mixing_operators() & LISTED) | {*tables.MIXING}):
        for spelling, arguments in forms(name):
            if len(TENSOR.findall(arguments)) > 1:
                yield name, spelling, arguments


def scalar_for(name):
    return SCALARS.get(tensor(name).dtype, name)


def variants(tensors, position):
    """The tensors with no dimension at one position, and then at every one."""
    yield [scalar_for(each) if at == position else each for at, each in enumerate(tensors)]
    yield list(map(scalar_for, tensors))


@check
def every_operator_that_mixes_tensors_is_listed_or_excluded():
    operators = mixing_operators()
    yield "the walk finds operators", {"add", "cat", "cdist", "mse_loss", "vecdot"} <= operators
    for name in sorted(operators):
        yield f"{name} is both", not (name in LISTED and is_excluded(name))
    if IS_DESCRIBED:
        for name in sorted(operators):
            yield f"{name} is neither", name in LISTED or is_excluded(name)
        for name in tables.MIXING:
            yield f"{name} exists", bool(usual_form(name))


@check
def a_sample_runs_and_gives_every_tensor():
    for _, spelling, arguments in forms_under_test():
        result = evaluate(call(spelling, arguments))
        yield (spelling, result), not isinstance(result, Exception)
    for name, _, spelling, arguments in mixing():
        most = max(len(tensor_parameters(each)) for each in signatures(find(spelling)))
        yield f"{name} takes {most}", len(TENSOR.findall(arguments)) >= most


@check
def an_operand_alone_on_the_cpu_is_reported_if_it_fails():
    lines = [
        call(spelling, arguments, on_cpu=[position])
        for name, spelling, arguments in forms_under_test()
        for position in range(len(TENSOR.findall(arguments)))
        if (name, position) not in NOT_SHOWN
    ]
    found = reported(lines)
    for line in lines:
        yield (line, "reported" if line in found else "missed"), (line in found) == fails(line)


@check
def a_cpu_scalar_is_reported_if_it_never_works():
    """Ranks are often unknown, so an operand that one shape allows is allowed beside any."""
    cases = defaultdict(list)
    for name, spelling, arguments in forms_under_test():
        tensors = TENSOR.findall(arguments)
        for position in range(len(tensors)):
            for each in variants(tensors, position):
                if not tensor(each[position]).dim() and not fails(call(spelling, arguments, each)):
                    cases[name, spelling, position].append(
                        call(spelling, arguments, each, [position])
                    )
    found = reported(line for lines in cases.values() for line in lines)
    for (name, _, position), lines in cases.items():
        if (name, position) in SCALAR_NOT_SHOWN:
            continue
        failing = {line for line in lines if fails(line)}
        yield (
            ("reported", found.intersection(lines) - failing),
            found.intersection(lines) <= failing,
        )
        if failing.issuperset(lines) and SCALARS_SINCE.get(name, RELEASE) <= RELEASE:
            yield ("missed", failing - found), failing <= found


@check
def an_operand_alone_on_the_gpu_is_reported_only_if_it_fails():
    lines = []
    for _, spelling, arguments in forms_under_test():
        tensors = TENSOR.findall(arguments)
        for position in range(len(tensors)):
            others = [at for at in range(len(tensors)) if at != position]
            for each in (tensors, next(variants(tensors, position))):
                lines.append(call(spelling, arguments, each, others))
    working = [line for line in lines if not fails(line)]
    found = reported(working)
    for line in working:
        yield line, line not in found


@check
def operands_go_by_their_keywords():
    for name, operation, spelling, _ in mixing():
        declared = [list(each) for each in signatures(find(spelling))]
        for parameter in operation.parameters:
            at = parameter.position
            names = {each for row in declared for each in (row if at is None else row[at : at + 1])}
            is_new = IS_OLD and not names
            holds = parameter.name in names or parameter.takes_the_rest or is_new
            yield (name, parameter.name, names), holds


@check
def only_a_marked_operand_may_be_a_number():
    for name, operation, spelling, arguments in mixing():
        for parameter in operation.parameters:
            node = ast.parse(f"{spelling}({arguments})", mode="eval").body
            given = dict(enumerate(node.args)) | {each.arg: each.value for each in node.keywords}
            operand = given.get(parameter.position) or given.get(parameter.name)
            if isinstance(operand, ast.Name) and not parameter.may_be_number:
                operand.id = "1.0" if tensor(operand.id).is_floating_point() else "1"
                source = ast.unparse(node)
                yield (name, parameter.name), fails(written(source, TENSOR.findall(source)))


@check
def a_result_is_with_its_operands():
    kinds = {
        "bool": lambda result: isinstance(result, bool),
        "tuple": lambda result: isinstance(result, tuple) and all(map(is_on_gpu, result)),
        "grids": lambda result: all(is_on_gpu(each) and each.dim() for each in result),
        "loss": lambda result: is_on_gpu(result) and result.dim() == 0,
        "any": is_on_gpu,
    }
    for name, operation, spelling, arguments in mixing():
        holds = kinds.get(operation.result, lambda result: is_on_gpu(result) and result.dim() > 0)
        yield name, holds(evaluate(call(spelling, arguments)))


@check
def a_cpu_result_with_no_dimension_may_meet_the_gpu():
    lines = []
    for _, _, spelling, arguments in mixing():
        tensors = TENSOR.findall(arguments)
        for each in (tensors, ["ROW"] * len(tensors), list(map(scalar_for, tensors))):
            source = call(spelling, arguments, each, range(len(tensors)))
            result = evaluate(source)
            parts = enumerate(result) if isinstance(result, tuple) else [(None, result)]
            lines += [
                f"torch.ones(3, device=device) * {source}" + f"[{at}]" * (at is not None)
                for at, part in parts
                if torch.is_tensor(part) and not part.dim()
            ]
    found = reported(lines)
    for line in lines:
        yield line, line not in found


def results(names):
    """What each spelling that takes the sample gives on the GPU, with the first argument."""
    for name in names:
        first = tensor(TENSOR.search(sample(name))[0])
        taking = [
            call(spelling, sample(spelling))
            for spelling in spellings(name)
            if not fails(call(spelling, sample(spelling), on_cpu=range(9)))
        ]
        for source in taking or ["None"]:
            yield name, first, evaluate(source)


@check
def a_result_has_the_rank_that_its_table_says():
    # Only a CPU tensor can be pinned.
    for name, source, result in results(tables.SAME_RANK - {"pin_memory"}):
        yield (name, result), is_on_gpu(result) and result.dim() == source.dim()
    for name, _, result in results(tables.RESHAPING):
        yield (name, result), is_on_gpu(result) and result.dim() > 0
    for name, _, result in results(tables.REDUCTIONS):
        yield (name, result), is_on_gpu(result) and result.dim() == (name == "logsumexp")
    for name, _, result in results(tables.ANY_RANK):
        yield (name, result), is_on_gpu(result)
    for name, _, result in results(tables.SPLITTING):
        yield (name, result), isinstance(result, tuple) and all(map(is_on_gpu, result))
    for name in tables.EXTREMES:
        method = getattr(torch.ones(3, 3, device="cuda"), name)
        yield name, all(map(is_on_gpu, method(1))) and (name == "mode" or method().dim() == 0)
