"""What devfix knows about half precision and autocast in torch."""

from __future__ import annotations

from devfix.libraries.effects import names

HALVES = ("float16", "bfloat16")
LARGEST_HALF = 65504
AUTOCASTS = names("autocast amp.autocast amp.autocast_mode.autocast", "torch.")
# These take no device type.
CUDA_AUTOCASTS = names("torch.cuda.amp.autocast torch.cuda.amp.autocast_mode.autocast")
SCALERS = names("GradScaler amp.GradScaler cuda.amp.GradScaler", "torch.")
UNSCALING = names("step unscale_")
BANNED_LOSS, BANNED_FUNCTION = "torch.nn.BCELoss", "torch.nn.functional.binary_cross_entropy"

# Under autocast these layers and functions give half precision, whatever they are given.
LOWERING_LAYERS = names(
    "Linear LazyLinear Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d",
    "torch.nn.",
)
LOWERING = names("matmul mm bmm baddbmm addmm einsum linear conv1d conv2d conv3d")
# These keep their input's dtype, there too.
KEEPING_LAYERS = names(
    "ReLU ReLU6 LeakyReLU ELU GELU SiLU Tanh Sigmoid Dropout Dropout2d Flatten Identity MaxPool2d"
    " AvgPool2d AdaptiveAvgPool2d BatchNorm1d BatchNorm2d",
    "torch.nn.",
)
KEEPING = names(
    "relu gelu silu leaky_relu tanh sigmoid dropout view reshape flatten squeeze unsqueeze permute"
    " transpose t contiguous clone detach cpu cuda mean abs masked_fill expand repeat"
)
# The position, counting the receiver, and the keyword of the number that each fills with.
FILLING = {
    **dict.fromkeys(names("masked_fill masked_fill_"), (2, "value")),
    **dict.fromkeys(names("fill fill_"), (1, "value")),
    "full_like": (1, "fill_value"),
    "new_full": (2, "fill_value"),
}
# The same for the source of the writes that do not cast it.
WRITING = {
    **dict.fromkeys(names("index_add index_add_ index_copy index_copy_"), (3, "source")),
    **dict.fromkeys(names("scatter scatter_ scatter_add scatter_add_"), (3, "src")),
    **dict.fromkeys(names("index_put index_put_"), (2, "values")),
    **dict.fromkeys(names("masked_scatter masked_scatter_"), (2, "source")),
}
