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

# Methods that cast a module's buffers with its parameters, and those that reach all its buffers.
MODULE_CASTS = names("half bfloat16 float double type to")
BUFFER_WALKS = names("buffers named_buffers")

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
