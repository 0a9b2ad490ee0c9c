#!/bin/sh
# Runs timm's own device tests under the pytest plugin.
# Usage: sh benchmarks/emulation/outside_tests.sh, in an environment with devfix, pytest and torchvision.
set -eu
version=1.0.32
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
python -m pip download --quiet --no-deps --no-binary timm "timm==$version"
tar xzf "timm-$version.tar.gz"
cd "timm-$version"
# The files that choose a device, but for test_models.py and test_optim.py, which are slow.
files="tests/test_data.py tests/test_layers.py tests/test_layers_pool.py tests/test_layers_pos_embed.py
tests/test_multilabel.py tests/test_utils.py"
TORCH_DEVICE=cuda python -m pytest -q -rfEs --tb=line --emulate-cuda $files
