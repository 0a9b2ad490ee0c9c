"""torch's own list of the public functions and methods that take several tensors."""

import inspect
from fnmatch import fnmatchcase

import torch
from checking import NAMESPACES, find

# Those that the tables leave out, by the reason.
EXCLUSIONS = {
    "kernels of one backend, which programs reach through other functions": (
        "cudnn_* miopen_* mkldnn_* fbgemm_* native_* batch_norm_* grid_sampler* embedding_renorm"
        " slice_inverse"
    ),
    "called by a layer, whose inputs are checked against its weights": (
        "lstm gru rnn_* *_cell multi_head_attention_forward fractional_max_pool*"
    ),
    "quantized, sparse or named tensors, which the analysis does not follow": (
        "quantize* dequantize fake_quantize_* fused_moving_avg_obs_fake_quant sparse_* hspmm smm"
        " sspaddmm resize_as_sparse align_*"
    ),
    "the emulator has no kernel to run them": "scaled_mm scaled_grouped_mm grouped_mm",
    "CUDA has no kernel, wherever the operands are": "histogram histogramdd",
    "read as factories or moves, by tables of their own": (
        "linspace logspace randint_like normal to type_as"
    ),
    "their tensors may be apart": (
        "atleast_3d broadcast_tensors ctc_loss is_same_size is_set_to resize_as result_type"
        " as_strided_scatter"
    ),
    "the second tensor is a rare option, for which CUDA's rule is unconfirmed": (
        "gradient matrix_rank pinv lobpcg svd_lowrank"
    ),
    "CUDA's rule is unconfirmed": "conv_tbc lu_unpack segment_reduce set",
    "removed, and only raises": "eig",
}


def is_excluded(name):
    return any(fnmatchcase(name, each) for text in EXCLUSIONS.values() for each in text.split())


def schemas(name):
    """The forms of an ATen operator, without TorchScript's own and those with `out=`."""
    return [
        schema
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}")
        if torch._C._dispatch_has_kernel(f"{schema.name}.{schema.overload_name}".rstrip("."))
        if not any(argument.is_out for argument in schema.arguments)
    ]


def signatures(function):
    """For each overload, its parameters' names with their types as text."""
    if not inspect.isfunction(function):
        return [
            {each.name.replace("self", "input"): str(each.type) for each in schema.arguments}
            for schema in schemas({"spmm": "mm"}.get(function.__name__, function.__name__))
        ]
    parameters = inspect.signature(function).parameters.values()
    return [
        {
            each.name: "List[Tensor]" if each.name in ("tensors", "matrices") else _type_of(each)
            for each in parameters
            if each.name != "out"
        }
    ]


def _type_of(parameter):
    text = str(parameter.annotation)
    return "" if "Callable" in text else text


def tensor_parameters(signature):
    return [name for name, kind in signature.items() if "Tensor" in kind]


def _mixes(function):
    # A Python wrapper may lack annotations, while the operator of its name has a schema.
    wrapped = getattr(torch._C._VariableFunctions, function.__name__, None)
    for signature in signatures(function) + (signatures(wrapped) if wrapped else []):
        tensors = tensor_parameters(signature)
        if len(tensors) > 1 or any("List[" in signature[name] for name in tensors):
            return True
    return False


def mixing_operators():
    """Their names, without the `_` of an in-place form."""
    return {
        name.removesuffix("_")
        for namespace in map(find, NAMESPACES)
        for name in dir(namespace)
        if not name.startswith("_")
        if inspect.isroutine(function := getattr(namespace, name, None)) and _mixes(function)
    }
