"""What devfix knows about PyTorch and the libraries around it. Tests hold it against torch."""

from __future__ import annotations

import re


def _names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())


def _operands(groups: dict[str, str]) -> dict[str, tuple[str, ...]]:
    return {name: tuple(key.split()) for key, names in groups.items() for name in names.split()}


# What unbound names mean in a pasted fragment.
CONVENTIONAL_NAMES = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "np": "numpy",
    "DataLoader": "torch.utils.data.DataLoader",
    "Variable": "torch.autograd.Variable",
}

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

DEVICE_TYPES = _names(
    "cpu cuda ipu xpu mkldnn opengl opencl ideep hip ve fpga maia xla lazy vulkan mps meta hpu mtia"
    " privateuseone npu mlu musa"
)
ACCELERATORS = _names("cuda mps xpu")
# What people write for a device type, in lower case, and what they mean.
MISSPELT_DEVICES = {"gpu": "cuda", "cuda": "cuda", "cpu": "cpu", "mps": "mps"}
AVAILABILITY = _names("torch.cuda.is_available torch.accelerator.is_available")
OTHER_AVAILABILITY = _names(
    "torch.backends.mps.is_available torch.mps.is_available torch.xpu.is_available"
)

# Names by which programs hold a device, or the wish for a GPU.
DEVICE_NAME = re.compile(r"(?i)_*(?:(?:torch|target|compute|model|train|execution)_)?dev(?:ice)?_?")
GPU_INDEX_NAME = re.compile(r"(?i)(?:local_)?rank|gpu(?:_?id)?")
DTYPE_NAME = re.compile(r"(?i).*dtype")
SETTINGS_NAME = re.compile(
    r"(?i)\w*(?:args?|opts?|options|cfg|conf|config|params|settings|ctx|self)"
)
MODULE_NAME = re.compile(r"(?i)\w*(?:model|net|network|module|layer|coder|metric|pipe\w*)s?\d*")
GPU_FLAG = re.compile(
    r"(?i)_*(?:(?:use|using|has|have|is|with|on|enable|train_on)_?)?(?:cuda|gpu)"
    r"(?:_?(?:available|enabled|flag|mode))?"
)
CPU_FLAG = re.compile(r"(?i)_*(?:(?:no|disable)_?(?:cuda|gpu)|(?:(?:use|force|on)_)?cpu(?:_only)?)")
DEVICE_WORDS = re.compile(r"(?i)cuda|gpu|cpu|device|mps|xpu|nccl|accelerat|backend|rank|distrib")
PLACE_WORDS = re.compile(r"(?i)cuda|gpu|cpu|device|mps|xpu")
GPU_ONLY_NAME = re.compile(r"(?i)cuda|gpu|nccl|triton|kernel|skip|require|test|bench|profil")

# ---- Making tensors

SOME = -1  # a rank of one or more

# The rank of the result, or how to find it: from the sizes given, or from the data.
FACTORIES: dict[str, int | str] = {
    **dict.fromkeys(_names("zeros ones empty rand randn", "torch."), "sizes"),
    **dict.fromkeys(_names("full randint", "torch."), "size"),
    **dict.fromkeys(_names("tensor as_tensor asarray", "torch."), "data"),
    **dict.fromkeys(
        _names(
            "arange range linspace logspace randperm hann_window hamming_window blackman_window"
            " bartlett_window kaiser_window fft.fftfreq fft.rfftfreq",
            "torch.",
        ),
        1,
    ),
    **dict.fromkeys(_names("eye tril_indices triu_indices", "torch."), 2),
    "torch.scalar_tensor": 0,
    "torch.nn.Transformer.generate_square_subsequent_mask": 2,
}
# `device=` on these draws from another generator.
RANDOM_FACTORIES = _names("rand randn randint randperm normal", "torch.")
LIKE_FACTORIES = _names(
    "zeros_like ones_like empty_like full_like rand_like randn_like randint_like", "torch."
)
NEW_METHODS = _names("new new_zeros new_ones new_empty new_full new_tensor")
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
DTYPES = _names("complex64 complex128 cfloat cdouble", "torch.") | {
    f"torch.{name}"
    for pair in CAST_METHODS.items()
    for name in pair
    if name not in ("char", "byte")
}
# Calls of other libraries that give a tensor on the CPU.
CPU_RESULTS = _names(
    "torch.from_numpy torch.get_rng_state torch.cuda.get_rng_state torchvision.io.read_image"
    " torchvision.transforms.functional.to_tensor"
)

DISTRIBUTIONS = _names(
    "Normal MultivariateNormal Uniform Beta Gamma Poisson Bernoulli Categorical Laplace"
    " Exponential",
    "torch.distributions.",
)

# ---- Operations, by the name that the function and the method share

OPERATION_PREFIXES = _names("torch torch.nn.functional torch.linalg torch.fft torch.special")

# The parameters that must be on one device; "_" is one that need not be, and "?" may be a number.
# A 0-dim CPU tensor is allowed in these.
ELEMENTWISE = _operands(
    {
        "?input ?other": "add sub subtract mul multiply div divide true_divide floor_divide fmod"
        " remainder eq ne lt le gt ge greater less not_equal xlogy bitwise_and bitwise_or"
        " bitwise_xor",
        "input ?other": "atan2 maximum minimum fmax fmin logical_and logical_or logical_xor"
        " hypot isclose allclose inner",
        "?input ?exponent": "pow",
        "condition ?input ?other": "where",
        "input end ?weight": "lerp",
        "input tensor1 tensor2": "addcmul addcdiv",
        "input mask": "masked_fill",
        "input ?min ?max": "clamp clip",
        "input target": "mse_loss l1_loss smooth_l1_loss kl_div",
        "input target weight _ _ _ pos_weight": "binary_cross_entropy_with_logits",
        "x1 x2": "cosine_similarity pairwise_distance",
        "real imag": "complex",
    }
)
# No CPU tensor is allowed in these.
EXACT = _operands(
    {
        "input other": "matmul cross kron equal",
        "input vec2": "outer ger",
        "input tensor": "dot",
        "a b": "tensordot",
        "input mat2": "mm bmm",
        "input vec": "mv",
        "input mat1 mat2": "addmm",
        "input batch1 batch2": "baddbmm",
        "x1 x2": "cdist",
        "A B": "solve",
        "tensors": "cat concat concatenate stack hstack vstack dstack column_stack",
        "input _ index": "gather index_select index_fill",
        "input _ index ?src": "scatter scatter_add scatter_reduce",
        "input _ index source": "index_add index_copy",
        "input index": "take",
        "input indices": "take_along_dim",
        "input mask": "masked_select",
        "input mask source": "masked_scatter",
        "?input boundaries": "bucketize",
        "sorted_sequence ?input": "searchsorted",
        "?elements ?test_elements": "isin",
        "input weight bias": "linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d"
        " conv_transpose3d",
        "input weight": "embedding",
        "input grid": "grid_sample",
        "input _ weight bias": "layer_norm group_norm",
        "query key value attn_mask": "scaled_dot_product_attention",
        "input target weight": "cross_entropy nll_loss binary_cross_entropy",
        "input target": "huber_loss",
        "input _ _ _ window": "stft istft",
    }
)
LOSS_FUNCTIONS = _names(
    "cross_entropy nll_loss binary_cross_entropy binary_cross_entropy_with_logits huber_loss"
    " mse_loss l1_loss smooth_l1_loss kl_div"
)
PREDICATES = _names("equal allclose")
# Their result has the operands' device but may have no dimension.
SHRINKING = _names("matmul mv dot inner tensordot take cosine_similarity pairwise_distance")

# The result is where the input is, and has its rank.
SAME_RANK = _names(
    "abs acos asin atan ceil clamp_min clamp_max clone conj contiguous cos cosh cumprod cumsum"
    " detach erf erfinv exp expm1 flip fliplr flipud floor isfinite isinf isnan log log10 log1p"
    " log2 log_softmax logical_not logit nan_to_num neg reciprocal relu roll round rsqrt sigmoid"
    " sign sin sinh softmax sqrt square tan tanh tril triu trunc t transpose permute movedim"
    " swapaxes argsort bernoulli dropout gelu silu elu leaky_relu softplus logsigmoid normalize pad"
    " interpolate avg_pool1d avg_pool2d max_pool1d max_pool2d adaptive_avg_pool1d"
    " adaptive_avg_pool2d inverse inv cholesky narrow pin_memory deg2rad rad2deg fft ifft rfft"
    " irfft fft2 ifft2 fftshift ifftshift sinc diff rot90 gumbel_softmax"
)
# The result is where the input is, and has at least one dimension.
RESHAPING = _names(
    "unsqueeze view reshape expand repeat tile flatten unflatten unfold repeat_interleave one_hot"
    " diag diag_embed diagonal multinomial bincount broadcast_to atleast_1d atleast_2d view_as"
    " expand_as reshape_as view_as_real affine_grid"
)
REDUCTIONS = _names(
    "sum mean prod std var norm argmax argmin amax amin all any logsumexp count_nonzero nansum"
    " nanmean vector_norm"
)
ANY_RANK = _names("squeeze select trace det quantile view_as_complex")
# These give a tuple of tensors; the second kind only when told a dimension.
SPLITTING = _names("split chunk unbind tensor_split topk sort kthvalue meshgrid svd qr eigh")
EXTREMES = _names("max min median mode")
# These change a tensor in place, whatever device their arguments are on.
FILLING = _names(
    "copy_ fill_ zero_ normal_ uniform_ random_ bernoulli_ exponential_ fill_diagonal_"
    " requires_grad_ share_memory_"
)
NUMBER_METHODS = _names("item numel dim nelement ndimension element_size get_device")
TENSOR_ATTRIBUTES = _names("data T mT H real imag grad")
PLAIN_ATTRIBUTES = _names("dtype requires_grad is_leaf layout is_sparse")

# Using one of these shows that a thing is a tensor: arrays, modules and batches have none of them.
TENSOR_ONLY_METHODS = _names(
    "unsqueeze unsqueeze_ permute repeat_interleave masked_fill masked_fill_ long type_as expand_as"
    " view_as softmax log_softmax sigmoid topk new_zeros new_ones new_full new_tensor new_empty"
    " index_select scatter_ scatter_add_ clamp clamp_ unbind bmm mm numel narrow view dim expand"
    " chunk unflatten backward"
)
# These show it too, except that batch objects also have them, or arrays do.
TENSOR_LIKE_METHODS = _names(
    "detach contiguous float half double flip abs pow exp t int bool div mul sub matmul eq ne"
    " gather"
)
# What arrays and tensors share: the result is a tensor if the receiver is.
SHARED_METHODS = _names(
    "reshape transpose squeeze flatten sum mean max min argmax argmin std var any all clone repeat"
    " cumsum round sqrt norm"
)
MODULE_ONLY_METHODS = _names(
    "parameters named_parameters state_dict load_state_dict train eval zero_grad modules children"
    " named_modules named_children forward apply register_forward_hook"
)

# ---- Things that take only CPU tensors

CPU_ARGUMENTS = {
    "torch.nn.utils.rnn.pack_padded_sequence": (1, "lengths"),
    "torch.set_rng_state": (0, "new_state"),
    "torch.cuda.set_rng_state": (0, "new_state"),
}
ARRAY_SINKS = (
    _names(
        "array asarray ascontiguousarray concatenate stack vstack hstack append average median"
        " percentile unique where isnan isinf isfinite sqrt exp log log10 log2 abs argmax argmin"
        " argsort save savez savetxt allclose dot corrcoef histogram bincount"
        " expand_dims linalg.norm",
        "numpy.",
    )
    | _names("DataFrame Series", "pandas.")
    | _names("plot scatter imshow hist bar matshow semilogy", "matplotlib.pyplot.")
    | _names(
        "accuracy_score f1_score precision_score recall_score roc_auc_score confusion_matrix"
        " classification_report mean_squared_error mean_absolute_error r2_score roc_curve"
        " average_precision_score",
        "sklearn.metrics.",
    )
)
# Given a tensor, these call its method of that name; given a list, they convert it.
LIST_SINKS = _names("mean sum std var max min nanmean", "numpy.")
ARRAY_MAKERS = _names(
    "array asarray zeros ones arange linspace eye concatenate stack vstack hstack loadtxt"
    " random.rand random.randn",
    "numpy.",
)

# ---- Modules

NN = "torch.nn."
WEIGHTED_LAYERS = _names(
    "Linear Bilinear LazyLinear Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d LazyConv2d"
    " ConvTranspose3d Embedding EmbeddingBag BatchNorm1d BatchNorm2d BatchNorm3d LayerNorm RMSNorm"
    " GroupNorm PReLU RNN LSTM GRU RNNCell LSTMCell GRUCell MultiheadAttention Transformer"
    " TransformerEncoderLayer TransformerDecoderLayer TransformerEncoder TransformerDecoder",
    NN,
)
# With one of these given, a layer may have no weights.
WEIGHT_SWITCHES = _names("affine elementwise_affine track_running_stats")
RECURRENT_LAYERS = _names("RNN LSTM GRU RNNCell LSTMCell GRUCell", NN)
PAIR_LAYERS = _names("RNN LSTM GRU LSTMCell MultiheadAttention", NN)  # return a tuple
LAYERS_WITHOUT_WEIGHT_ATTRIBUTE = RECURRENT_LAYERS | _names(
    "MultiheadAttention Transformer TransformerEncoderLayer TransformerDecoderLayer"
    " TransformerEncoder TransformerDecoder",
    NN,
)
PLAIN_LAYERS = _names(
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
LOSS_WEIGHTS = _names("weight pos_weight")
# Buffers that a torch base class has registered, so that a plain assignment fills them.
INHERITED_BUFFERS = _names("weight pos_weight running_mean running_var")
MODULE_LISTS = _names("Sequential ModuleList ParameterList", NN)
MODULE_DICTS = _names("ModuleDict ParameterDict", NN)
DATA_PARALLEL = NN + "DataParallel"
DISTRIBUTED = NN + "parallel.DistributedDataParallel"
# Other libraries' models: built on the CPU, with weights, and they do not move their inputs.
FOREIGN_MODELS = re.compile(
    r"torchvision\.models\.(?:\w+\.)*(?!get_(?:model_)?weight|list_|get_model_builder)[a-z]\w*"
    r"|torch\.nn\.Embedding\.from_pretrained|timm\.(?:models\.)?create_model"
    r"|transformers\.(?:AutoModel\w*|\w+Model|\w+For[A-Z]\w+)\.from_(?:pretrained|config)"
    r"|torchaudio\.transforms\.(?:MelSpectrogram|MelScale|MFCC|Resample)"
    r"|torch_geometric\.nn\.(?:GCN|SAGE|GAT|Graph)Conv"
)
WEIGHTED_PARTS = re.compile(r"features|classifier|fc|head|conv\d|layer\d")
MODEL_INPUTS = _names("input_ids attention_mask token_type_ids pixel_values labels inputs_embeds")
# With one of these given, the library places the model itself.
PLACING_KEYWORDS = _names("device device_map load_in_8bit load_in_4bit quantization_config")
FOREIGN_MODULE_BASES = re.compile(r"\.(?:LightningModule|\w*PreTrainedModel|MessagePassing)$")
# Methods that are called with inputs on the module's device.
FORWARD_METHODS = _names("forward training_step validation_step test_step predict_step")
# These return the module itself and leave it where it is.
SELF_METHODS = _names("train eval float double half bfloat16 requires_grad_ share_memory")
QUIET_MODULE_METHODS = _names(
    "zero_grad register_forward_hook register_forward_pre_hook register_full_backward_hook"
    " flatten_parameters reset_parameters save_pretrained save_hyperparameters log log_dict"
    " resize_token_embeddings post_init"
)
# These copy what they are given into an existing object.
RESTORING_METHODS = _names("load_state_dict set_state load_state")
# Objects whose state is plain numbers.
TENSORLESS_NAME = re.compile(r"(?i)sched|scaler|sampler|loader")
MOVE_METHODS = _names("to cuda cpu xpu")
# A class with one of these decides for itself what a move does.
MOVE_HOOKS = MOVE_METHODS | {"_apply"}
# These take a module and give it back, or one that shares its weights.
TRANSPARENT = _names(
    "torch.compile torch.jit.script torch.nn.utils.weight_norm torch.nn.utils.spectral_norm"
    " torch.nn.SyncBatchNorm.convert_sync_batchnorm torch.autograd.Variable"
)
# Calls that look at their arguments and neither move them nor mind where they are.
HARMLESS = re.compile(
    r"(?:builtins\.(?:print|repr|str|id|type|format|open|callable|issubclass)|logging\.|warnings\."
    r"|time\.|json\.|os\.|torch\.nn\.init\.|torch\.nn\.utils\.clip_|torch\.optim\.lr_scheduler\."
    r"|torch\.cuda\.manual_seed|torch\.(?:no_grad|inference_mode|is_floating_point|numel)"
    r"|torch\.(?:cuda\.)?amp\.|torch\.autocast|wandb\.|transformers\.get_\w*schedule)"
)
# Decorators that leave a function's arguments and result as they are.
PLAIN_DECORATORS = _names(
    "staticmethod classmethod property no_grad inference_mode enable_grad autocast script export"
    " ignore unused compile wraps override abstractmethod lru_cache cache cached_property final"
    " dataclass main command record"
)

# ---- Optimizers and data

OPTIMIZERS = _names(
    "SGD Adam AdamW Adamax Adadelta Adagrad Adafactor ASGD NAdam RAdam RMSprop Rprop SparseAdam"
    " LBFGS",
    "torch.optim.",
)
STATE_AT_CONSTRUCTION = _names("torch.optim.Adagrad")
STATE_ONLY_WITH_MOMENTUM = _names("torch.optim.SGD")
CPU_DATASETS = re.compile(r"torchvision\.datasets\.[A-Z]\w+")
# Where one of these is in use, a loader may hand out batches that are on the GPU already.
BATCH_MOVERS = re.compile(
    r"(?i)accelerate|accelerator\.prepare|fabric|prefetch|fastai|dali|ffcv|xla"
)
PROGRESS_BARS = _names(
    "tqdm.tqdm tqdm.auto.tqdm tqdm.notebook.tqdm tqdm.autonotebook.tqdm rich.progress.track"
    " itertools.islice itertools.cycle"
)
# Functions whose work is on the CPU by habit, whatever device the model is on.
CPU_HABIT = re.compile(
    r"(?i)__(?:init|post_init|getitem|iter|next)__|collat|dataset|transform(?!er)"
    r"|augment|process|tokeniz|sampler|convert|plot|visuali|draw|loader|feature_extract|^(?:io|data|dataio)$"
)
