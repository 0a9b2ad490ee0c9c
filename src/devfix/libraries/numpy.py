"""NumPy, and the libraries that take their data through it."""

from devfix.libraries.effects import Effects, Makes, NeedsCpu, each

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
