"""Runs torch's own float32 operator samples on an emulated GPU; any failure is a false alarm.

Each sample must run, give its results on the GPU, and give its gradients there too.
Needs `expecttest`. Usage: python benchmarks/emulation/operators.py [NAME...]
"""

import itertools
import sys
import warnings

import torch
from torch.utils._pytree import tree_leaves

from devfix.cuda import NotEmulated, emulate

SAMPLES = 5


def tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def check(op):
    backward = op.supports_autograd and torch.float32 in op.supported_backward_dtypes("cpu")
    samples = op.sample_inputs("cuda", torch.float32, requires_grad=backward)
    for sample in itertools.islice(samples, SAMPLES):
        given = tensors([sample.input, sample.args, sample.kwargs])
        results = tensors(op(sample.input, *sample.args, **sample.kwargs))
        asks_for_cpu = op.name == "cpu" or "cpu" in map(
            str, (sample.kwargs.get("device"), *sample.args[:1])
        )
        on_gpu = any(tensor.is_cuda for tensor in given) or "device" in sample.kwargs
        if on_gpu and not asks_for_cpu:
            assert all(result.is_cuda for result in results), "a result is on the CPU"
        results = [r for r in results if r.requires_grad and r.layout == torch.strided]
        leaves = [tensor for tensor in given if tensor.requires_grad]
        if backward and results and leaves:
            seeds = [torch.ones_like(result) for result in results]
            gradients = torch.autograd.grad(results, leaves, seeds, allow_unused=True)
            for leaf, gradient in zip(leaves, gradients, strict=True):
                assert gradient is None or gradient.device == leaf.device, "a gradient strayed"


def main():
    warnings.simplefilter("ignore")
    emulate(1)
    from torch.testing._internal.common_methods_invocations import op_db

    ops = [op for op in op_db if torch.float32 in op.supported_dtypes("cpu")]
    ops = [op for op in ops if not sys.argv[1:] or op.name in sys.argv[1:]]
    failures = refused = 0
    for op in ops:
        try:
            check(op)
        except NotEmulated as error:
            refused += 1
            print(f"{op.full_name}: {error}")
        except Exception as error:
            failures += 1
            print(f"{op.full_name}: {type(error).__name__}: {str(error)[:200]}")
    print(
        f"torch {torch.__version__}: {len(ops) - failures - refused} of {len(ops)} operators pass"
    )
    print(f"{refused} are refused as not emulated, and {failures} fail")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
