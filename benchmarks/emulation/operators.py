"""Runs torch's own operator samples on an emulated GPU; any failure is a false alarm.

Each sample of an operator that CUDA has for the dtype must run, give its results on the GPU, and
give its gradients there too. Needs `expecttest`.

Usage: python benchmarks/emulation/operators.py [--dtype float16] [--autocast] [NAME...]
"""

import argparse
import itertools
import sys
import warnings

import torch
from torch.utils._pytree import tree_leaves

from devfix.cuda import NotEmulated, emulate
from devfix.cuda.dtypes import UNSAFE_TO_AUTOCAST

SAMPLES = 5


def tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def check(op, dtype, autocast):
    backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cuda")
    samples = op.sample_inputs("cuda", dtype, requires_grad=backward)
    for sample in itertools.islice(samples, SAMPLES):
        given = tensors([sample.input, sample.args, sample.kwargs])
        with torch.autocast("cuda", enabled=autocast):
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


def runs(op, dtype):
    try:
        check(op, dtype, autocast=False)
    except Exception:
        return False
    return True


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--autocast", action="store_true")
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    dtype = getattr(torch, options.dtype)
    warnings.simplefilter("ignore")
    emulate(1)
    from torch.testing._internal.common_methods_invocations import op_db

    chosen = [op for op in op_db if not options.names or op.name in options.names]
    ops = [op for op in chosen if dtype in op.supported_dtypes("cuda")]
    failures = refused = 0
    for op in ops:
        try:
            check(op, dtype, options.autocast)
        except NotEmulated as error:
            refused += 1
            print(f"{op.full_name}: {error}")
        except Exception as error:
            if str(error) != UNSAFE_TO_AUTOCAST:
                failures += 1
                print(f"{op.full_name}: {type(error).__name__}: {str(error)[:200]}")
    absent = [op for op in chosen if op not in ops]
    lenient = [op.full_name for op in absent if runs(op, dtype)]
    print(
        f"torch {torch.__version__}: {len(ops) - failures - refused} of {len(ops)} operators pass"
    )
    print(f"{refused} are refused as not emulated, and {failures} fail")
    print(f"of {len(absent)} that CUDA lacks for {options.dtype}, {len(lenient)} run:", *lenient)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
