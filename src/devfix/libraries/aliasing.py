"""What the verifier adds to `sharing` to follow a value: its aliases, its readers and its kinds."""

from devfix.libraries import pytorch, sharing
from devfix.libraries.effects import names

# ---- Memory

# They take one item out of a container or an iterator.
TAKING_AN_ITEM = names("next get pop")
# `sharing.VIEWS`, with every move and cast. A challenge runs them, which tells whether they share.
MAY_SHARE = (sharing.VIEWS - TAKING_AN_ITEM).union(
    pytorch.MOVE_METHODS, pytorch.CAST_METHODS, pytorch.LEGACY_TYPES
)
# `sharing.WRITING`, with an optimizer's step.
MAY_UPDATE = sharing.WRITING | {"step"}
# `sharing.KEEPING`, with a deque's method.
MAY_KEEP = sharing.KEEPING | {"appendleft"}
# They keep the items of their argument, not the argument.
KEEPING_ITEMS = names("extend update")
# As methods too, they write into their argument: `rng.shuffle(a)`.
WRITING_THE_ARGUMENT = names("shuffle")
# They draw random numbers themselves. `apply` only calls a function that may.
DRAWING_DIRECTLY = (sharing.DRAWING | sharing.INITIALISING) - {"apply"}
# They give tuples: of their arguments' items, and of a key and an item.
ZIPPING = names("zip")
PAIRING_WITH_A_KEY = names("enumerate items")

# ---- Uses that a move makes no difference to, and uses that can tell a copy from its original

# These turn gradients off, as a context manager or a decorator.
WITHOUT_GRADIENTS = names("no_grad inference_mode")
# These tell nothing that a move changes, or only where the tensor is.
DESCRIBING = names(
    "shape size dim ndim numel nelement dtype layout requires_grad is_cuda get_device training"
)
# A new tensor may take these from another, and none of its values.
METADATA = names("shape size device dtype")
# A plain Python value comes of these, wherever their argument is.
GIVING_PLAIN_VALUES = names("range len int float bool str isinstance type hasattr", "builtins.")
IGNORING_VALUES = names("len isinstance type hasattr super", "builtins.")
ASKING_FOR_ATTRIBUTES = names("getattr hasattr vars", "builtins.")
# These go by a tensor's identity, as do these methods of a dict for their first argument.
IDENTIFYING = names("id hash", "builtins.")
LOOKING_UP = names("get pop setdefault")
# They take a dataset and read none of its samples.
NOT_READING_SAMPLES = names("len random_split print isinstance")

# ---- Modules

GIVING_MODULE_OR_PARTS = pytorch.SELF_METHODS | names(
    "cuda parameters named_parameters modules named_modules children named_children state_dict"
)
# They assign to the attribute that their first argument names.
REGISTERING = names("register_buffer register_parameter add_module")
# Besides classes, these give an object that holds their arguments, and a module like their own.
BUILDING = names("partial from_pretrained")
WRAPPING_A_MODULE = names("compile deepcopy")
# The tensors that torch's layers keep: these keywords, and the first argument of these endings.
KEPT_BY_LAYERS = pytorch.LOSS_WEIGHTS | names("_weight embeddings")
KEEPING_THE_FIRST = ("Loss", "from_pretrained")
# Methods that cast a module's buffers with its parameters, and those that reach all its buffers.
MODULE_CASTS = sharing.PRECISION_CASTS | names("float type to")
BUFFER_WALKS = names("buffers named_buffers")
# They empty or share a buffer and not a plain attribute, or list only one of the two.
TELLING_BUFFERS_APART = names("to_empty copy vars __dict__ _buffers")

# ---- Kinds of value

TYPE_TESTS = names("isinstance is_tensor hasattr type callable")
# Patterns for torch's losses, which take nothing but tensors.
LOSSES = names("*Loss functional.*_loss functional.*cross_entropy* functional.kl_div", pytorch.NN)
# What a call gives, by the last name of its function, where that is no tensor.
NON_TENSOR_RESULTS = {
    **dict.fromkeys(names("pack_padded_sequence pack_sequence PackedSequence"), "packed"),
    **dict.fromkeys(names("item numel"), "number"),
    "tolist": "list",
    "numpy": "array",
}
# The same by the full name.
NON_TENSOR_FUNCTIONS = {
    **dict.fromkeys(names("len int float round", "builtins."), "number"),
    **dict.fromkeys(names("random randrange randint uniform gauss", "random."), "number"),
    **dict.fromkeys(names("list sorted", "builtins."), "list"),
}
