"""NumPy, and the libraries that take their data through it."""

from typing import Literal, NamedTuple

from devfix.libraries.effects import Effects, Makes, NeedsCpu, each, names

EFFECTS: Effects = {
    **each(
        Makes("array"), "zeros ones arange linspace eye loadtxt random.rand random.randn", "numpy."
    ),
    **each(
        NeedsCpu(gives_array=True), "array asarray concatenate stack vstack hstack where", "numpy."
    ),
    **each(
        NeedsCpu(),
        "ascontiguousarray append average median percentile unique isnan isinf isfinite sqrt"
        " exp log log10 log2 abs argmax argmin argsort save savez savetxt allclose dot corrcoef"
        " histogram bincount expand_dims linalg.norm",
        "numpy.",
    ),
    **each(NeedsCpu(lists_only=True), "mean sum std var max min nanmean", "numpy."),
    **each(NeedsCpu(), "DataFrame Series", "pandas."),
    **each(NeedsCpu(), "plot scatter imshow hist bar matshow semilogy", "matplotlib.pyplot."),
    **each(
        NeedsCpu(),
        "accuracy_score f1_score precision_score recall_score roc_auc_score confusion_matrix"
        " classification_report mean_squared_error mean_absolute_error r2_score roc_curve"
        " average_precision_score",
        "sklearn.metrics.",
    ),
}


# ---- Which arrays are float64, for a machine that has no such dtype


class DtypeRule(NamedTuple):
    # With no dtype given: a fixed one, that of its first argument, or that of the numbers given.
    default: Literal["double", "integer", "data", "numbers"]
    # Where `dtype` is among its parameters, if it can be given by position.
    position: int | None = None
    # Whether the result surely has a dimension; None if it has where its first argument has.
    is_sized: bool | None = True
    # Where `size` is, for a draw that gives one of Python's numbers without it.
    size: int | None = None


def _rule(text: str, rule: DtypeRule, prefix: str = "numpy.") -> dict[str, DtypeRule]:
    return dict.fromkeys(names(text, prefix), rule)


RANDOM = "numpy.random"
GENERATORS = names("default_rng RandomState", RANDOM + ".")
DOUBLE_NAMES = names(
    "numpy.float64 numpy.double numpy.float_ builtins.float float64 double float f8"
)
INTEGER_NAMES = names("uint8 int8 int16 int32 int64", "numpy.") | {"builtins.int"}
DTYPE_RULES = {
    **_rule("zeros ones empty identity loadtxt genfromtxt", DtypeRule("double", 1)),
    **_rule("eye", DtypeRule("double", 3)),
    **_rule("linspace logspace geomspace hanning hamming blackman", DtypeRule("double")),
    **_rule("float64 interp", DtypeRule("double", None, False)),
    **_rule("rand randn random_sample", DtypeRule("double", size=0), RANDOM + "."),
    **_rule("random standard_normal", DtypeRule("double", 1, size=0), RANDOM + "."),
    **_rule("exponential", DtypeRule("double", size=1), RANDOM + "."),
    **_rule("normal uniform beta laplace lognormal", DtypeRule("double", size=2), RANDOM + "."),
    **_rule("dirichlet multivariate_normal", DtypeRule("double"), RANDOM + "."),
    **_rule("randint integers", DtypeRule("integer", 3, size=2), RANDOM + "."),
    **_rule("bincount argsort", DtypeRule("integer")),
    **_rule("arange", DtypeRule("numbers", 3)),
    **_rule("full", DtypeRule("numbers", 2)),
    **_rule("array asarray ascontiguousarray zeros_like ones_like", DtypeRule("data", 1, None)),
    **_rule("concatenate stack vstack hstack column_stack expand_dims tile pad", DtypeRule("data")),
    **_rule(
        "sin cos tanh exp log sqrt abs clip copy transpose flip roll", DtypeRule("data", None, None)
    ),
    **_rule("mean sum std cumsum cumprod reshape squeeze repeat", DtypeRule("data", None, False)),
}
# Methods of an array that keep its dtype, and those of them that leave it a dimension.
SIZED_METHODS = names("astype copy transpose flatten ravel swapaxes clip cumsum cumprod repeat")
KEEPING_METHODS = SIZED_METHODS | names("reshape squeeze mean sum std var max min round")
# They give float64 features, and their labels.
LABELLED_SAMPLES = names("make_moons make_circles make_classification", "sklearn.datasets.")
