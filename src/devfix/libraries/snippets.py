"""What the verifier needs to write a snippet: what calls take, and how to build a small layer.

A *role* says what sort of value suits a use. `verify/standins` has the values for each.
"""

from devfix.libraries.effects import names
from devfix.libraries.pytorch import NN

# The builtins that a snippet may call. The worker lists the same for its torch and NumPy.
SAFE_BUILTINS = names(
    "abs all any bool dict enumerate float hasattr int isinstance iter len list max min next range"
    " reversed round setattr slice sorted str sum tuple zip",
    "builtins.",
)
# The position of the file in the only calls that may have one, and the keywords that go with it.
FILE_POSITIONS = {"torch.load": 0, "torch.save": 1}
FILE_KEYWORDS = names("f pickle_module mmap")

# The roles of a function's or method's positional arguments. The last one repeats.
_FUNCTIONS_BY_ROLES = {
    "size": "zeros ones empty rand randn view reshape expand repeat new_zeros new_ones new_empty "
    "tile broadcast_to",
    "int": "arange eye linspace logspace randperm range triu_indices tril_indices hann_window "
    "hamming_window fftfreq rfftfreq int triu tril topk chunk split repeat_interleave unfold "
    "narrow manual_seed",
    "dim": "size transpose permute squeeze unsqueeze softmax log_softmax cumsum flatten unbind "
    "argmax argmin movedim flip sum mean",
    "shape number": "full new_full",
    "int size shape": "randint",
    "data": "tensor as_tensor new_tensor array asarray Tensor FloatTensor DoubleTensor HalfTensor",
    "indices": "LongTensor IntTensor ByteTensor BoolTensor",
    "array": "from_numpy",
    "device": "to device cuda set_device Generator",
    "dtype": "type finfo iinfo astype",
    "tensors dim": "cat concat concatenate stack hstack vstack",
    "dim index tensor": "gather index_select scatter scatter_ scatter_add scatter_add_ index_add "
    "index_add_ index_copy index_copy_ index_fill index_fill_ scatter_reduce scatter_reduce_",
    "mask number": "masked_fill masked_fill_",
    "mask tensor": "where masked_select masked_scatter masked_scatter_",
    "index tensor": "embedding one_hot take bincount",
    "tensor lengths bool": "pack_padded_sequence",
    "state": "set_rng_state set_state",
    "str tensor": "einsum",
    "module str tensor": "setattr",
    "str tensor bool": "register_buffer register_parameter",
    "tensor": "len list tuple zip enumerate iter next type_as expand_as view_as matmul mm bmm dot "
    "copy_ append Parameter Variable",
    "module": "DataParallel Sequential",
    "modules": "ModuleList",
}
ARGUMENT_ROLES = {
    name: roles.split() for roles, text in _FUNCTIONS_BY_ROLES.items() for name in names(text)
}
# As functions of `torch`, these first take the tensor that the method is called on.
TENSOR_FIRST = names(
    "view view_as reshape tile broadcast_to triu tril topk chunk split repeat repeat_interleave"
    " narrow transpose permute squeeze unsqueeze softmax log_softmax cumsum flatten unbind argmax"
    " argmin movedim flip sum mean gather index_select index_add index_copy index_fill scatter"
    " scatter_add scatter_reduce masked_fill masked_select masked_scatter take"
)
KEYWORD_ROLES = {"size": "shape", "weight": "tensor", "pos_weight": "tensor"}
# The role of what has a method of this name.
RECEIVER_ROLES = {
    **dict.fromkeys(names("append extend insert"), "empty"),
    **dict.fromkeys(names("items keys values get update setdefault"), "mapping"),
    **dict.fromkeys(names("step param_groups"), "optimizer"),
    **dict.fromkeys(names("startswith endswith lower replace removeprefix"), "str"),
    "astype": "array",
}
# Fields that show a thing to be a tensor. `device` and `dtype` do not: settings have them too.
TENSOR_FIELDS = names("shape ndim T mT data grad is_cuda requires_grad real")

# The positional arguments of torch's layers, for a size `n`.
_LAYERS = {
    "{n}, {n}": "Linear Embedding EmbeddingBag RNN LSTM GRU RNNCell LSTMCell GRUCell",
    "{n}, {n}, 1": "Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d",
    "{n}": "BatchNorm1d BatchNorm2d BatchNorm3d LayerNorm RMSNorm",
    "1, {n}": "GroupNorm",
    "{n}, 1": "MultiheadAttention TransformerEncoderLayer TransformerDecoderLayer",
}
LAYER_ARGUMENTS = {name: given for given, text in _LAYERS.items() for name in names(text, NN)}
# The constructor's keywords that change the shapes which a layer takes.
SHAPING_KEYWORDS = names("batch_first bidirectional num_layers")
# Their third positional argument is `num_layers`.
STACKED_LAYERS = names("RNN LSTM GRU", NN)
