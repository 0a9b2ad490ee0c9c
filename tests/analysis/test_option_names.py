"""The name of an argparse option, against the one that argparse itself gives."""

import argparse
import ast

import pytest

from devfix.analysis.index.options import option_name


def name_in(arguments):
    return option_name(ast.parse(f"parser.add_argument({arguments})", mode="eval").body)


@pytest.mark.parametrize(
    "arguments",
    [
        '"--local-rank"',
        '"-g", "--gpu", "--device"',
        '"-g", "-d"',
        '"--gpu", dest="device"',
        '"--gpu", dest="gpu-id"',
        '"--gpu", dest=None',
        '"gpu-id"',
        'dest="device"',
    ],
)
def test_the_name_is_the_one_that_argparse_gives(arguments):
    action = eval(f"parser.add_argument({arguments})", {"parser": argparse.ArgumentParser()})
    assert name_in(arguments) == action.dest


@pytest.mark.parametrize(
    "arguments", ['"--gpu", dest=name', '"--gpu", dest=names.gpu', '"-g", flag', '"--gpu", **more']
)
def test_a_name_that_is_not_written_out_is_unknown(arguments):
    assert name_in(arguments) is None
