"""What devfix knows about PyTorch. Tests hold it against torch."""

from __future__ import annotations

from devfix.libraries.effects import (
    Effects,
    Follows,
    Harmless,
    Makes,
    Model,
    Returns,
    Starts,
    each,
    names,
)

# Other spellings of one object, by prefix.
ALIASES = {
    "torch.nn.parallel.data_parallel.DataParallel": "torch.nn.DataParallel",
    "torch.nn.parallel.DataParallel": "torch.nn.DataParallel",
    "torch.nn.parallel.distributed": "torch.nn.parallel",
    "torch.nn.parameter.Parameter": "torch.nn.Parameter",
    "torch.nn.modules.module.Module": "torch.nn.Module",
    "torch.nn.modules.Module": "torch.nn.Module",
    "torch.nn.modules.loss._Loss": "torch.nn.Module",
    "torch.utils.data.dataloader": "torch.utils.data",
    "torch.utils.data.dataset": "torch.utils.data",
    "torch.distributions.normal": "torch.distributions",
    "torch.distributions.categorical": "torch.distributions",
    "torch.distributions.multivariate_normal": "torch.distributions",
    "torch.autograd.variable": "torch.autograd",
    "torch.random.set_rng_state": "torch.set_rng_state",
}

# ---- Devices

DEVICE_TYPES = names(
    "cpu cuda ipu xpu mkldnn opengl opencl ideep hip ve fpga maia xla lazy vulkan mps meta hpu mtia"
    " privateuseone npu mlu musa"
)
ACCELERATORS = names("cuda mps xpu")
# What people write for a device type, in lower case, and what they mean.
MISSPELT_DEVICES = {"gpu": "cuda", "cuda": "cuda", "cpu": "cpu", "mps": "mps"}
AVAILABILITY = names("torch.cuda.is_available torch.accelerator.is_available")
MPS_AVAILABILITY = names("torch.backends.mps.is_available torch.mps.is_available")
ANY_AVAILABILITY = AVAILABILITY | MPS_AVAILABILITY | {"torch.xpu.is_available"}
MPS_BUILT = names("torch.backends.mps.is_built")
MPS_NAMES = MPS_AVAILABILITY | MPS_BUILT | names("torch.backends.mps torch.mps torch.has_mps")
# They raise where torch has no CUDA.
NEEDS_CUDA = names(
    "synchronize mem_get_info ipc_collect current_stream default_stream set_device Event Stream"
    " reset_peak_memory_stats reset_accumulated_memory_stats memory_summary current_device"
    " get_device_name get_device_properties get_device_capability",
    "torch.cuda.",
)
# How the name starts that `.type()` gives for a tensor on MPS.
MPS_TYPES = "torch.mps."

# ---- Making tensors

SOME = -1  # a rank of one or more

# The rank of the result, or how to find it: from the sizes given, or from the data.
FACTORIES: dict[str, int | str] = {
    **dict.fromkeys(names("zeros ones empty rand randn", "torch."), "sizes"),
    **dict.fromkeys(names("full randint", "torch."), "size"),
    **dict.fromkeys(names("tensor as_tensor asarray", "torch."), "data"),
    **dict.fromkeys(
        names(
            "arange range linspace logspace randperm hann_window hamming_window blackman_window"
            " bartlett_window kaiser_window fft.fftfreq fft.rfftfreq",
            "torch.",
        ),
        1,
    ),
    **dict.fromkeys(names("eye tril_indices triu_indices", "torch."), 2),
    "torch.scalar_tensor": 0,
    "torch.nn.Transformer.generate_square_subsequent_mask": 2,
}
# `device=` on these draws from another generator.
RANDOM_FACTORIES = names("rand randn randint randperm normal", "torch.")
LIKE_FACTORIES = names(
    "zeros_like ones_like empty_like full_like rand_like randn_like randint_like", "torch."
)
NEW_METHODS = names("new new_zeros new_ones new_empty new_full new_tensor")
LEGACY_TYPES = {
    "Tensor": "float32",
    "FloatTensor": "float32",
    "DoubleTensor": "float64",
    "HalfTensor": "float16",
    "BFloat16Tensor": "bfloat16",
    "LongTensor": "int64",
    "IntTensor": "int32",
    "ShortTensor": "int16",
    "CharTensor": "int8",
    "ByteTensor": "uint8",
    "BoolTensor": "bool",
}
CAST_METHODS = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "char": "int8",
    "byte": "uint8",
    "bool": "bool",
}
COMPLEX_CASTS = {"cfloat": "complex64", "cdouble": "complex128"}
CASTS = CAST_METHODS | COMPLEX_CASTS
# With no `dtype=`, these give the default floating dtype.
FLOAT_FACTORIES = names("zeros ones empty rand randn eye linspace logspace", "torch.")
# They pick or reorder a tensor's values and change none, so a cast may come before or after them.
REARRANGING_METHODS = names(
    "unsqueeze squeeze reshape flatten permute transpose t contiguous clone detach"
)
# Functions and methods whose result is float64 if their first argument is.
KEEPING_DTYPE = REARRANGING_METHODS | names(
    "to cpu view view_as expand expand_as repeat flip roll narrow index_select gather cat concat"
    " stack hstack vstack sum mean std var cumsum cumprod sqrt exp log sin cos tanh abs clamp clip"
    " pow mul div add sub neg softmax sigmoid pin_memory zeros_like ones_like empty_like rand_like"
    " randn_like full_like new_zeros new_ones new_tensor new_full diag tril triu"
)
DTYPES = names("complex64 complex128 cfloat cdouble", "torch.") | {
    f"torch.{name}"
    for pair in CAST_METHODS.items()
    for name in pair
    if name not in ("char", "byte")
}
CPU_RESULTS = names("torch.from_numpy torch.get_rng_state torch.cuda.get_rng_state")

DISTRIBUTIONS = names(
    "Normal MultivariateNormal Uniform Beta Gamma Poisson Bernoulli Categorical Laplace"
    " Exponential",
    "torch.distributions.",
)

# ---- Methods and attributes of tensors; `pytorch_operations` has the operations

NUMBER_METHODS = names("item numel dim nelement ndimension element_size get_device")
TENSOR_ATTRIBUTES = names("data T mT H real imag grad")
PLAIN_ATTRIBUTES = names("dtype requires_grad is_leaf layout is_sparse")

# Using one of these shows that a thing is a tensor: arrays, modules and batches have none of them.
TENSOR_ONLY_METHODS = names(
    "unsqueeze unsqueeze_ permute repeat_interleave masked_fill masked_fill_ long type_as expand_as"
    " view_as softmax log_softmax sigmoid topk new_zeros new_ones new_full new_tensor new_empty"
    " index_select scatter_ scatter_add_ clamp clamp_ unbind bmm mm numel narrow view dim expand"
    " chunk unflatten backward"
)
# These show it too, except that batch objects also have them, or arrays do.
TENSOR_LIKE_METHODS = names(
    "detach contiguous float half double flip abs pow exp t int bool div mul sub matmul eq ne"
    " gather"
)
# What arrays and tensors share: the result is a tensor if the receiver is.
SHARED_METHODS = names(
    "reshape transpose squeeze flatten sum mean max min argmax argmin std var any all clone repeat"
    " cumsum round sqrt norm"
)
MODULE_ONLY_METHODS = names(
    "parameters named_parameters state_dict load_state_dict train eval zero_grad modules children"
    " named_modules named_children forward apply register_forward_hook"
)

# ---- Things that take only CPU tensors

CPU_ARGUMENTS = {
    "torch.nn.utils.rnn.pack_padded_sequence": (1, "lengths"),
    "torch.set_rng_state": (0, "new_state"),
    "torch.cuda.set_rng_state": (0, "new_state"),
}

# ---- Modules

NN = "torch.nn."
WEIGHTED_LAYERS = names(
    "Linear Bilinear LazyLinear Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d LazyConv2d"
    " ConvTranspose3d Embedding EmbeddingBag BatchNorm1d BatchNorm2d BatchNorm3d LayerNorm RMSNorm"
    " GroupNorm PReLU RNN LSTM GRU RNNCell LSTMCell GRUCell MultiheadAttention Transformer"
    " TransformerEncoderLayer TransformerDecoderLayer TransformerEncoder TransformerDecoder",
    NN,
)
# Patterns for the attributes in which those layers keep their weights.
WEIGHT_ATTRIBUTES = names("weight* *_weight")
# With one of these given, a layer may have no weights.
WEIGHT_SWITCHES = names("affine elementwise_affine track_running_stats")
RECURRENT_LAYERS = names("RNN LSTM GRU RNNCell LSTMCell GRUCell", NN)
PAIR_LAYERS = names("RNN LSTM GRU LSTMCell MultiheadAttention", NN)  # return a tuple
# They are made of other layers.
COMPOSITE_LAYERS = names(
    "MultiheadAttention Transformer TransformerEncoderLayer TransformerDecoderLayer"
    " TransformerEncoder TransformerDecoder",
    NN,
)
LAYERS_WITHOUT_WEIGHT_ATTRIBUTE = RECURRENT_LAYERS | COMPOSITE_LAYERS
LAYERS_WITH_SEVERAL_INPUTS = COMPOSITE_LAYERS | {NN + "Bilinear"}
PLAIN_LAYERS = names(
    "ReLU ReLU6 LeakyReLU ELU SELU GELU SiLU Mish Tanh Sigmoid Softplus Softmax LogSoftmax"
    " Hardtanh Dropout Dropout1d Dropout2d Dropout3d Flatten Unflatten Identity MaxPool1d MaxPool2d"
    " MaxPool3d AvgPool1d AvgPool2d AvgPool3d AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d"
    " AdaptiveMaxPool1d AdaptiveMaxPool2d Upsample PixelShuffle ReflectionPad1d ReflectionPad2d"
    " ReplicationPad2d ZeroPad2d Unfold Hardswish",
    NN,
)
# A loss module and the function that it calls.
LOSS_LAYERS = {
    NN + "CrossEntropyLoss": "cross_entropy",
    NN + "NLLLoss": "nll_loss",
    NN + "BCELoss": "binary_cross_entropy",
    NN + "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    NN + "MSELoss": "mse_loss",
    NN + "L1Loss": "l1_loss",
    NN + "SmoothL1Loss": "smooth_l1_loss",
    NN + "HuberLoss": "huber_loss",
    NN + "KLDivLoss": "kl_div",
}
LOSS_WEIGHTS = names("weight pos_weight")
# Buffers that a torch base class has registered, so that a plain assignment fills them.
INHERITED_BUFFERS = names("weight pos_weight running_mean running_var")
MODULE_LISTS = names("Sequential ModuleList ParameterList", NN)
MODULE_DICTS = names("ModuleDict ParameterDict", NN)
DATA_PARALLEL = NN + "DataParallel"
DISTRIBUTED = NN + "parallel.DistributedDataParallel"
# Classes of which a value is an instance only if it is known to be one.
CONCRETE_CLASSES = (
    WEIGHTED_LAYERS | PLAIN_LAYERS | {DATA_PARALLEL, DISTRIBUTED, "torch.Tensor", NN + "Module"}
)
TENSOR_CLASSES = names("torch.Tensor torch.autograd.Variable torch.nn.Parameter")
# Methods that are called with inputs on the module's device.
FORWARD_METHODS = names("forward training_step validation_step test_step predict_step")
# These return the module itself and leave it where it is.
SELF_METHODS = names("train eval float double half bfloat16 requires_grad_ share_memory")
QUIET_MODULE_METHODS = names(
    "zero_grad register_forward_hook register_forward_pre_hook register_full_backward_hook"
    " flatten_parameters reset_parameters save_pretrained save_hyperparameters log log_dict"
    " resize_token_embeddings post_init"
)
# These copy what they are given into an existing object.
RESTORING_METHODS = names("load_state_dict set_state load_state")
MOVE_METHODS = names("to cuda cpu xpu")
# A class with one of these decides for itself what a move does.
MOVE_HOOKS = MOVE_METHODS | {"_apply"}
# The keywords that `torch.utils.checkpoint.checkpoint` keeps from the function that it calls.
CHECKPOINT_OPTIONS = names(
    "use_reentrant preserve_rng_state context_fn determinism_check debug early_stop"
)
# Decorators that leave a function's arguments and result as they are.
PLAIN_DECORATORS = names(
    "staticmethod classmethod property no_grad inference_mode enable_grad autocast script export"
    " ignore unused compile wraps override abstractmethod lru_cache cache cached_property final"
    " dataclass main command record"
)

# ---- Optimizers and data

OPTIMIZERS = names(
    "SGD Adam AdamW Adamax Adadelta Adagrad Adafactor ASGD NAdam RAdam RMSprop Rprop SparseAdam"
    " LBFGS",
    "torch.optim.",
)
# What an optimizer of unknown class is taken to behave like.
USUAL_OPTIMIZER = "torch.optim.Adam"
STATE_AT_CONSTRUCTION = names("torch.optim.Adagrad")
STATE_ONLY_WITH_MOMENTUM = names("torch.optim.SGD")

EFFECTS: Effects = {
    **each(Makes("tensor"), " ".join(CPU_RESULTS)),
    **each(
        Returns(),
        "compile jit.script nn.utils.weight_norm nn.utils.spectral_norm autograd.Variable"
        " nn.SyncBatchNorm.convert_sync_batchnorm",
        "torch.",
    ),
    **each(
        Harmless(),
        "nn.init.* nn.utils.clip_* optim.lr_scheduler.* cuda.manual_seed* no_grad inference_mode"
        " is_floating_point numel amp.* cuda.amp.* autocast",
        "torch.",
    ),
    "torch.multiprocessing.spawn": Starts("fn", numbered=True),
    "torch.nn.utils.rnn.pad_sequence": Follows(),
    "torch.nn.Embedding.from_pretrained": Model(gives_tensor=True, loads_weights=True),
}

# They fetch a checkpoint and load it, with `map_location` as their third parameter.
DOWNLOADS = names("hub.load_state_dict_from_url utils.model_zoo.load_url", "torch.")
