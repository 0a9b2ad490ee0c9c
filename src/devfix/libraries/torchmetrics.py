"""torchmetrics. A metric that sums into tensors must be where its inputs are."""

from devfix.libraries.effects import Effects, Model, each, names

_METRIC = Model(inputs=2, keywords=names("preds target"), calls=names("update"))
_CLASSIFIERS = (
    "Accuracy Precision Recall F1Score FBetaScore Specificity ConfusionMatrix JaccardIndex"
)
_REGRESSORS = "MeanSquaredError MeanAbsoluteError R2Score"

EFFECTS: Effects = {
    **each(_METRIC, f"{_CLASSIFIERS} {_REGRESSORS}", "torchmetrics."),
    **each(_METRIC, _REGRESSORS, "torchmetrics.regression."),
    **{
        name: effect
        for task in ("", "Binary", "Multiclass", "Multilabel")
        for name, effect in each(
            _METRIC, _CLASSIFIERS, f"torchmetrics.classification.{task}"
        ).items()
    },
}
