"""Which operands of an operation must be together, and where its result is."""

import torch
from checking import attempt, check, find, is_on_gpu, on_gpu, raises, spellings

from devfix.libraries import pytorch

OPERANDS = {**pytorch.ELEMENTWISE, **pytorch.EXACT}


def ones(*sizes):
    return torch.ones(sizes)


def each(names, *arguments):
    return dict.fromkeys(names.split(), arguments)


ROW, SQUARE, CUBE = ones(3), torch.eye(3) + 1, ones(3, 3, 3)
INDEX, INDICES, MASK = torch.tensor([0, 1, 2]), torch.zeros(3, 3, dtype=torch.long), SQUARE > 1
IMAGE = ones(1, 4, 4, 4)

# Arguments that work, by position. The rest take `SQUARE` for each operand.
SAMPLES = {
    **each("bitwise_and bitwise_or bitwise_xor", MASK, MASK),
    **each("where", MASK, SQUARE, SQUARE),
    **each("masked_fill", SQUARE, MASK, 0.0),
    **each("masked_select", SQUARE, MASK),
    **each("masked_scatter", SQUARE, MASK, SQUARE),
    **each("outer ger dot cross bucketize searchsorted", ROW, ROW),
    **each("mv", SQUARE, ROW),
    **each("bmm", CUBE, CUBE),
    **each("baddbmm", CUBE, CUBE, CUBE),
    **each("cat concat concatenate stack hstack vstack dstack column_stack", [ROW, ROW]),
    **each("gather", SQUARE, 0, INDICES),
    **each("index_select", SQUARE, 0, INDEX),
    **each("index_fill", SQUARE, 0, INDEX, 0.0),
    **each("scatter scatter_add", SQUARE, 0, INDICES, SQUARE),
    **each("scatter_reduce", SQUARE, 0, INDICES, SQUARE, "sum"),
    **each("index_add index_copy", SQUARE, 0, INDEX, SQUARE),
    **each("take take_along_dim", SQUARE, INDEX),
    **each("linear", SQUARE, SQUARE, ROW),
    **each("conv1d conv_transpose1d", CUBE, CUBE, ROW),
    **each("conv2d conv_transpose2d", ones(1, 3, 3, 3), ones(3, 3, 1, 1), ROW),
    **each("conv3d conv_transpose3d", ones(1, 3, 3, 3, 3), ones(3, 3, 1, 1, 1), ROW),
    **each("embedding", INDEX, SQUARE),
    **each("grid_sample", IMAGE, ones(1, 2, 2, 2)),
    **each("layer_norm", SQUARE, (3,), ROW, ROW),
    **each("group_norm", SQUARE, 1, ROW, ROW),
    **each("cross_entropy nll_loss", SQUARE, INDEX, ROW),
    **each("binary_cross_entropy", ROW, ROW, ROW),
    **each("binary_cross_entropy_with_logits", ROW, ROW, ROW, None, None, "mean", ROW),
    **each("stft", ones(16), 4, 2, 4, ones(4), True, "reflect", False, None, True),
    **each("istft", ones(3, 9).cfloat(), 4, 2, 4, ones(4)),
    # Those with one operand.
    **each("clamp_min clamp_max cumprod cumsum log_softmax softmax roll", SQUARE, 1),
    **each("unsqueeze repeat_interleave multinomial split chunk tensor_split", SQUARE, 1),
    **each("topk kthvalue logsumexp", SQUARE, 1),
    **each("flip tile", SQUARE, (1,)),
    **each("transpose movedim swapaxes select", SQUARE, 0, 1),
    **each("permute", SQUARE, (1, 0)),
    **each("pad", SQUARE, (1, 1)),
    **each("view reshape expand repeat broadcast_to", SQUARE, (3, 3)),
    **each("view_as expand_as reshape_as", SQUARE, SQUARE),
    **each("narrow unfold", SQUARE, 0, 1, 1),
    **each("unflatten", SQUARE, 0, (3, 1)),
    **each("avg_pool1d max_pool1d adaptive_avg_pool1d", CUBE, 1),
    **each("interpolate avg_pool2d max_pool2d adaptive_avg_pool2d", IMAGE, 2),
    **each("one_hot bincount", INDEX),
    **each("bernoulli", ROW),
    **each("view_as_real", ROW.cfloat()),
    **each("view_as_complex", ones(3, 2)),
    **each("affine_grid", ones(1, 2, 3), (1, 1, 2, 2)),
    **each("quantile", SQUARE, 0.5),
    **each("meshgrid", ROW, ROW),
}


def sample(name):
    return SAMPLES.get(name, (SQUARE,) * len(OPERANDS.get(name, "_")))


def usual_spelling(name):
    """The function that programs call: a few in `torch` itself are internal, with other orders."""
    prefixes = ("torch.nn.functional", "torch.linalg" if name == "solve" else "torch")
    return next(filter(None, (find(f"{prefix}.{name}") for prefix in prefixes)))


def operands():
    """Each operand of each operation, with a way to call the operation on another value for it."""
    for name, parameters in OPERANDS.items():
        for position, parameter in enumerate(parameters):
            if parameter != "_":

                def call(value, name=name, position=position):
                    arguments = on_gpu(list(sample(name)))
                    arguments[position] = value
                    return attempt(usual_spelling(name), *arguments)

                yield name, parameter, sample(name)[position], call


def results(names):
    """What each spelling that takes the sample gives on the GPU, with the first argument."""
    for name in names:
        taking = [f for f in spellings(name).values() if not raises(f, *sample(name))]
        for function in taking or [None]:
            yield name, sample(name)[0], attempt(function, *on_gpu(list(sample(name))))


def declared_parameters(name, function):
    """The parameter lists of a Python function, or of a built-in one's overloads."""
    if code := getattr(function, "__code__", None):
        return [code.co_varnames[: code.co_argcount]]
    name = {"spmm": "mm"}.get(name, name)  # another Python name for the same operator
    operator = find(f"torch.ops.aten.{function.__name__}") or find(f"torch.ops.aten.{name}")
    schemas = [getattr(operator, overload)._schema for overload in operator.overloads()]
    lists = [[argument.name for argument in schema.arguments] for schema in schemas]
    return [["input" if each == "self" else each for each in names] for names in lists]


@check
def each_operand_alone_on_the_cpu_fails():
    for name, parameter, value, call in operands():
        yield f"{name} runs on the GPU", not isinstance(call(on_gpu(value)), Exception)
        left = [value[0], on_gpu(value[1])] if parameter == "tensors" else value
        yield (name, parameter), isinstance(call(left), RuntimeError)


@check
def operands_go_by_their_keywords():
    for name, parameters in OPERANDS.items():
        declared = declared_parameters(name, usual_spelling(name))
        for position, parameter in enumerate(parameters):
            if parameter != "_":
                names = {each[position] for each in declared if len(each) > position}
                yield (name, parameter, names), parameter.lstrip("?") in names


@check
def only_a_marked_operand_may_be_a_number():
    for name, parameter, value, call in operands():
        if not parameter.startswith("?") and parameter != "tensors":
            number = 1.0 if value.is_floating_point() else 1
            yield (name, parameter), isinstance(call(number), Exception)


@check
def an_exact_operation_refuses_a_cpu_scalar():
    for name, parameter, value, call in operands():
        # Whether a mask with no dimension is taken depends on the kernel that attention picks.
        if name in pytorch.EXACT and parameter not in ("tensors", "attn_mask"):
            yield (name, parameter), isinstance(call(value.flatten()[0]), Exception)


@check
def a_result_is_with_its_operands():
    for name in OPERANDS:
        result = usual_spelling(name)(*on_gpu(list(sample(name))))
        if name in pytorch.PREDICATES:
            yield name, isinstance(result, bool)
        elif name in pytorch.LOSS_FUNCTIONS:
            yield name, is_on_gpu(result) and result.dim() == 0
        else:
            yield name, is_on_gpu(result) and (result.dim() > 0 or name in pytorch.SHRINKING)


@check
def a_result_has_the_rank_that_its_table_says():
    # Only a CPU tensor can be pinned.
    for name, source, result in results(pytorch.SAME_RANK - {"pin_memory"}):
        yield (name, result), is_on_gpu(result) and result.dim() == source.dim()
    for name, _, result in results(pytorch.RESHAPING):
        yield (name, result), is_on_gpu(result) and result.dim() > 0
    for name, _, result in results(pytorch.REDUCTIONS | pytorch.EXTREMES - {"mode"}):
        yield (name, result), is_on_gpu(result) and result.dim() == (name == "logsumexp")
    for name, _, result in results(pytorch.ANY_RANK):
        yield (name, result), is_on_gpu(result)
    for name, _, result in results(pytorch.SPLITTING):
        yield (name, result), isinstance(result, tuple) and all(map(is_on_gpu, result))
    for name in pytorch.EXTREMES:
        yield name, all(map(is_on_gpu, getattr(SQUARE.cuda(), name)(1)))
