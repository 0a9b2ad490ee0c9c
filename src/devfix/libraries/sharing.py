"""What shares memory with its operand, what writes into it, and what draws on its device."""

from devfix.libraries.effects import names

# Functions, methods and attributes of torch and NumPy that may give their first operand's memory.
VIEWS = names(
    "from_numpy as_tensor asarray asanyarray ascontiguousarray from_dlpack frombuffer numpy"
    " Tensor FloatTensor DoubleTensor HalfTensor LongTensor IntTensor ByteTensor BoolTensor"
    " Variable Parameter data detach T mT H real imag t transpose permute swapaxes movedim"
    " view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze expand_dims"
    " expand expand_as broadcast_to narrow select diagonal unfold as_strided split chunk unbind"
    " contiguous to cpu type type_as float double half long int bool requires_grad_"
    " values items get pop enumerate zip reversed iter next list tuple"
)
# Methods that keep their arguments in their receiver.
KEEPING = names("append extend insert add setdefault update")
# Besides those whose name ends in an underscore: methods that change their receiver, and
# functions that change their first argument.
WRITING = names(
    "fill sort put resize itemset partition copyto shuffle fill_diagonal putmask at place"
    " put_along_axis"
)
# The starts of the names of NumPy's functions that give no result, and only read their arguments.
ARRAY_OUTPUT = ("numpy.save", "numpy.testing.")
# Functions that update their running statistics: their second and third arguments.
KEEPING_STATISTICS = names("batch_norm instance_norm")
STATISTICS = ("running_mean", "running_var")
NOT_WRITING = names("requires_grad_ share_memory_")
# They draw from the generator of their first operand's device.
DRAWING = names(
    "normal_ uniform_ random_ bernoulli_ exponential_ geometric_ cauchy_ log_normal_"
    " trunc_normal_ xavier_normal_ xavier_uniform_ kaiming_normal_ kaiming_uniform_ orthogonal_"
    " rand_like randn_like randint_like bernoulli multinomial poisson normal gumbel_softmax rrelu"
    " dropout dropout1d dropout2d dropout3d alpha_dropout sample rsample"
)
DRAWING_LAYERS = names("Dropout Dropout1d Dropout2d Dropout3d AlphaDropout RReLU")
# They draw a module's weights, on the device that it is on by then.
INITIALISING = names("apply reset_parameters") | {name for name in DRAWING if name.endswith("_")}
# Calls that are made for their effect, and only read their arguments.
READING = KEEPING | names("print info debug warning log save write backward to cuda add_scalar")
# Methods that take a copy of what they are given.
COPYING = names("load_state_dict copy_ format")
# The starts of the names of library calls that keep their arguments, and may write to them later.
HOLDING = ("torch.optim.", "functools.partial", "threading.")
# They find a tensor by its identity.
DICTS = names("dict defaultdict OrderedDict WeakKeyDictionary WeakIdKeyDictionary")
# What the two libraries' functions are usually reached by.
LIBRARY_NAMES = names("torch np numpy nn F init random")

# What walks, broadcasts, empties or casts a module's buffers, and leaves its plain tensors alone.
BUFFER_USERS = names(
    "buffers named_buffers _buffers DistributedDataParallel FullyShardedDataParallel"
    " AveragedModel stack_module_state deepspeed torch_dtype to_empty"
)
PRECISION_CASTS = names("half double bfloat16")
# Methods of a module that give it back.
MODULE_CHAIN = PRECISION_CASTS | names("to cuda cpu eval train float requires_grad_")
# Attributes and methods of a tensor that work wherever it is, and give nothing that stays there.
ALIKE_ON_EVERY_DEVICE = names("shape size dim numel dtype device to cpu copy_")
# Methods that give a tensor's values in its dtype.
SAME_VALUES = names("detach cpu clone")
# Methods and attributes whose result needs no gradient.
WITHOUT_GRADIENTS = names("detach data argmax argmin")
LAYERS_WITH_ONE_STATE = names("RNN GRU RNNCell GRUCell")
LAYERS_WITH_TWO_STATES = names("LSTM LSTMCell")
# They tell what kind of value their first argument is.
KIND_TESTS = names("isinstance type hasattr is_tensor")
# Their first argument names a device.
TAKING_A_DEVICE_FIRST = names("to cuda device set_device set_default_device")
