import pytest

from devfix.cuda.child_python import is_isolated, program_option, python_options


@pytest.mark.parametrize(
    ("options", "rest", "letter", "isolated"),
    [
        ("", "train.py -I", "", False),
        ("-W ignore", "train.py", "", False),
        ("-X utf8 -I", "train.py", "", True),
        ("-uWignore::DeprecationWarning:Some", "train.py", "", False),
        ("-um", "train -E", "m", False),
        ("-mIPython", "-S", "m", False),
        ("-Ic", "pass", "c", True),
        ("--version", "", "", False),
    ],
)
def test_a_command_is_read_as_python_reads_it(options, rest, letter, isolated):
    command = f"python {options} {rest}".split()
    assert python_options(command) == options.split()
    assert (program_option(command), is_isolated(command)) == (letter, isolated)
