"""Which operations of torch and NumPy share memory, update in place, or give no tensor."""

from devfix.libraries import pytorch
from devfix.libraries.effects import names

# The result may share memory with the receiver or first argument. Running it tells whether it does.
SHARING = names(
    "from_numpy from_dlpack as_tensor asarray asanyarray ascontiguousarray numpy Variable Parameter"
    " view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze expand_dims expand"
    " expand_as broadcast_to transpose swapaxes permute movedim t narrow select diagonal unfold"
    " split chunk unbind detach contiguous type type_as requires_grad_ items values enumerate zip"
    " reversed list tuple"
).union(pytorch.MOVE_METHODS, pytorch.CAST_METHODS, pytorch.LEGACY_TYPES)
# These change their receiver or first argument, as does whatever ends in one underscore.
UPDATING = names("fill sort put copyto shuffle partition resize step")
# These turn gradients off, as a context manager or a decorator.
WITHOUT_GRADIENTS = names("no_grad inference_mode")
# These put an argument in their receiver.
COLLECTING = names("append appendleft extend insert add update setdefault")
# These tell nothing that a move changes, or only where the tensor is.
DESCRIBING = names(
    "shape size dim ndim numel nelement dtype layout requires_grad is_cuda get_device training"
)
# A plain Python value comes of these, wherever their argument is.
READING = names("range len int float bool str isinstance type hasattr", "builtins.")
# These do not look at the numbers in a tensor.
INDIFFERENT = names("len isinstance type hasattr super", "builtins.")
ASKING_FOR_ATTRIBUTES = names("getattr hasattr vars", "builtins.")
# These go by a tensor's identity, as do these methods of a dict for their first argument.
IDENTIFYING = names("id hash", "builtins.")
LOOKING_UP = names("get pop setdefault")
# Methods that give a module or its parts, and those that assign to the attribute that they name.
ITSELF = pytorch.SELF_METHODS | names(
    "cuda parameters named_parameters modules named_modules children named_children state_dict"
)
REGISTERING = names("register_buffer register_parameter add_module")
# Besides classes, these give an object that holds their arguments.
BUILDING = names("partial from_pretrained")
# The tensors that torch's layers keep: these keywords, and the first argument of these endings.
KEPT_BY_LAYERS = names("weight pos_weight _weight embeddings")
KEEPING_THE_FIRST = ("Loss", "from_pretrained")

# Methods that cast a module's buffers with its parameters, and those that reach all its buffers.
MODULE_CASTS = names("half bfloat16 float double type to")
BUFFER_WALKS = names("buffers named_buffers")
# These tell a buffer from a plain attribute: they empty or share the one, or list the other.
BUFFER_TELLERS = names("to_empty copy vars __dict__ _buffers")

# What a call gives, by the last name of its function, where that is no tensor.
NON_TENSOR_RESULTS = {
    **dict.fromkeys(names("pack_padded_sequence pack_sequence PackedSequence"), "packed"),
    **dict.fromkeys(names("item numel"), "number"),
    **dict.fromkeys(names("tolist"), "list"),
    **dict.fromkeys(names("numpy"), "array"),
}
# The same by the full name.
NON_TENSOR_FUNCTIONS = {
    **dict.fromkeys(names("len int float round", "builtins."), "number"),
    **dict.fromkeys(names("random randrange randint uniform gauss", "random."), "number"),
    **dict.fromkeys(names("list sorted", "builtins."), "list"),
}
