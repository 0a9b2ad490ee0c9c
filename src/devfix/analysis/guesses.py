"""Every heuristic: what may be guessed and how strongly, and the names that are taken as hints."""

from __future__ import annotations

import re
from functools import lru_cache

from devfix.data.grades import Basis, Guess, Strength


def _strong(name: str) -> Basis:
    return frozenset({Guess(name, Strength.STRONG)})


def _weak(name: str) -> Basis:
    return frozenset({Guess(name, Strength.WEAK)})


def _contradicted(name: str) -> Basis:
    return frozenset({Guess(name, Strength.CONTRADICTED)})


# ---- That the code runs

# A function that is read for any caller has one.
HAS_A_CALLER = _strong("has-a-caller")
# ... though no program of the project reaches it.
UNCALLED = _weak("uncalled")
# A fragment's unbound names are what their uses suggest.
PASTED = _strong("pasted")
# Another library's decorator passes the arguments on as they are.
PLAIN_DECORATOR = _strong("plain-decorator")
# The path is taken on which a value is of this kind, or in this place.
SOME_PATHS = _strong("some-paths")
# Two tests on the same variable, or both on devices, can come out as the bug needs.
TESTS_AGREE = _weak("tests-agree")
# Of a union, the option that lacks an attribute reaches its use.
WRONG_OPTION = _weak("wrong-option")

# ---- That a value is on a GPU

# A function that takes or reads a device is meant for any.
TAKES_A_DEVICE = _strong("takes-a-device")
# So is a module's forward pass.
FORWARD_PASS = _strong("forward-pass")
# So is a function on tensors, among code that minds devices.
TAKES_TENSORS = _strong("takes-tensors")
# So is a function with no such sign.
ANY_DEVICE = _weak("any-device")
# ... though the code treats that value as being on the CPU, or its callers in sight keep it there.
KEPT_ON_CPU = _contradicted("kept-on-cpu")
# A parameter that is called `device` can name a GPU, whichever its callers in sight give.
GIVEN_DEVICE = _strong("given-device")
# What is called `device`, and is given to `.to`, can name a GPU.
NAMED_DEVICE = _strong("named-device")
# The project is ever run on a GPU, though nothing in it asks for one.
NEVER_ON_GPU = _contradicted("never-on-gpu")

# ---- That a value is on the CPU

# A data set gives CPU tensors.
SAMPLES_ON_CPU = _strong("samples-on-cpu")
# So does what is called a loader, where the program moves other parts of its batches.
LOADER_BY_USE = _strong("loader-by-use")
# ... and where it moves none.
LOADER_BY_NAME = _weak("loader-by-name")
# What the program tries to move is not there already.
MOVED_FROM_CPU = _strong("moved-from-cpu")

# ---- What a value is

# It is moved, or is an operand, as a tensor is.
TENSOR_BY_USE = _strong("tensor-by-use")
# Nothing says that it is not a number, a list or a module.
MAY_BE_TENSOR = _weak("may-be-tensor")
# A module that is not looked into gives its first input to its layers.
INPUT_MEETS_WEIGHTS = _strong("input-meets-weights")
# What has its state loaded beside a model's, and is stepped or named so, is an optimizer.
OPTIMIZER_BY_USE = _strong("optimizer-by-use")

# ---- What the author means

# A move is written to have an effect.
MEANT_TO_MOVE = _strong("meant-to-move")
# ... though nothing reads the value afterwards.
NEVER_READ = _weak("never-read")
# A caller wants what it is handed on the device of its own tensors.
WANTED_THERE = _weak("wanted-there")
# An optimizer whose state is restored is stepped later.
WILL_BE_STEPPED = _strong("will-be-stepped")
# A loaded model that is made ready for inference is called later.
WILL_BE_CALLED = _strong("will-be-called")
# Code that follows its arguments' device is meant to run with no GPU.
MEANT_FOR_CPU = _strong("meant-for-cpu")
# ... or code that only stands among such code.
MAYBE_FOR_CPU = _weak("maybe-for-cpu")
# ... though every program that reaches it needs a GPU anyway.
GPU_ONLY = _contradicted("gpu-only")
# A program that needs a GPU, and names one by its number, is run where there are fewer.
FEWER_GPUS = _weak("fewer-gpus")
# The flag that a move to the GPU stands under says nothing about GPUs.
UNRELATED_FLAG = _weak("unrelated-flag")
# A caller that has a device of its own means its callee to use that one.
CALLERS_DEVICE = _strong("callers-device")
# A device's text can end in something other than one digit.
ANY_DEVICE_TEXT = _strong("any-device-text")

# ---- Macs

# In a file that picks MPS, a caller's device or an option's can be that.
GIVEN_MPS = _strong("given-mps")
# ... or in one that only imports such a file.
MAYBE_GIVEN_MPS = _weak("maybe-given-mps")
# Data of which NumPy chooses the dtype is float64, or a cast on some path is made on a Mac.
DEFAULT_DTYPE = _weak("default-dtype")
# A script that does not allow the CPU fallback is not started with it, or on a later torch.
NO_FALLBACK = _strong("no-fallback")
# ... nor does the script that calls a function allow it.
NO_CALLERS_FALLBACK = _weak("no-callers-fallback")

# ---- Jobs and mixed precision

# A job whose backend is not spelt out, in a file that names NCCL or by default, uses it for GPUs.
NCCL_IS_USED = _strong("nccl-is-used")
# ... in any other file, or for CPU tensors too.
MAYBE_NCCL = _weak("maybe-nccl")
# Nothing outside the program shows each rank only one GPU.
ALL_GPUS_VISIBLE = _strong("all-gpus-visible")
# An option that numbers a GPU can be set to any.
ANY_GPU_OPTION = _strong("any-gpu-option")
# A job that speaks of several machines is run on several.
SEVERAL_MACHINES = _strong("several-machines")
# ... or one that does not.
MAYBE_SEVERAL_MACHINES = _weak("maybe-several-machines")
# What is transposed, or cut by columns, has more than one row and one column.
SEVERAL_ROWS = _strong("several-rows")
# Mixed precision that an option switches on is used, on a GPU.
AUTOCAST_IS_ON = _strong("autocast-is-on")
# Weights in float16 are trained, in a file that freezes some weights or replaces their data.
MAYBE_TRAINED = _weak("maybe-trained")

# ---- Checkpoints

# A load reads what a save of a matching name wrote.
SAME_FILE = _strong("same-file")
# A checkpoint that restores a model was written on a GPU.
SAVED_ON_GPU = _strong("saved-on-gpu")
# ... or one that is downloaded, or that a module writes for itself.
MAYBE_SAVED_ON_GPU = _weak("maybe-saved-on-gpu")
# A load that its program makes only after saving is also made alone.
LOADED_BY_ITSELF = _weak("loaded-by-itself")
# A checkpoint is loaded on another machine than the one that wrote it.
LOADED_ELSEWHERE = _strong("loaded-elsewhere")

# ---- Names

DEVICE_NAME = re.compile(r"(?i)_*(?:(?:torch|target|compute|model|train|execution)_)?dev(?:ice)?_?")
DEVICE_TYPE_OPTION = re.compile(r"(?i)device(?:_type)?")
GPU_INDEX_NAME = re.compile(r"(?i)(?:local_)?rank|gpu(?:_?id)?")
LOCAL_RANK_NAME = re.compile(r"(?i)local_?(?:rank|id)|(?:local_)?(?:gpu|device)_?(?:id|idx|index)?")
DTYPE_NAME = re.compile(r"(?i).*dtype")
SETTINGS_NAME = re.compile(
    r"(?i)\w*(?:args?|opts?|options|cfg|conf|config|params|settings|ctx|self)"
)
MODULE_NAME = re.compile(r"(?i)\w*(?:model|net|network|module|layer|coder|metric|pipe\w*)s?\d*")
OPTIMIZER_NAME = re.compile(r"(?i)\w*(?:optim\w*|solver)|(?:\w+_)?opt(?:_\w+|\d*)")
LOADER_NAME = re.compile(r"(?i).*loader|(?:.*_)?dl")
LOSS_NAME = re.compile(r"(?i)\w*(?:criterion|loss_?f(?:n|unc|unction|ct))\w*")
TOKENIZER_NAME = re.compile(r"(?i).*tokenizer.*")
DATASET_NAME = re.compile(r"(?i).*dataset.*")
# Looser than `DEVICE_NAME`: enough to say that it is no dtype.
DEVICE_LIKE_NAME = re.compile(r"(?i).*dev.*")
# A function whose result may be a model.
MODEL_MAKER_NAME = re.compile(r".*(?:model|pretrained).*")
# An attribute of a library's model that is a number.
SIZE_ATTRIBUTE = re.compile(r".*_(?:features|channels|size|dim)")
GPU_FLAG = re.compile(
    r"(?i)_*(?:(?:use|using|has|have|is|with|on|enable|train_on)_?)?(?:cuda|gpu)"
    r"(?:_?(?:available|enabled|flag|mode))?"
)
CPU_FLAG = re.compile(r"(?i)_*(?:(?:no|disable)_?(?:cuda|gpu)|(?:(?:use|force|on)_)?cpu(?:_only)?)")
MPS_FLAG = re.compile(r"(?i)_*(?:(?:use|using|has|have|is|with|on|enable)_?)?mps(?:_?available)?")
NO_MPS_FLAG = re.compile(r"(?i)_*(?:no|disable)_?mps")
# An option that numbers, counts or lists GPUs.
GPU_OPTION = re.compile(r"(?i)(?:n_?|num_)?(?:gpu|cuda)s?(?:_?(?:ids?|idx|index|num|no|device))?")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


@lru_cache(maxsize=8192)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name))


class Hint:
    """Words that a name may be made of: `latest` has no `test` in it. `stem*` starts a word."""

    def __init__(self, text: str) -> None:
        self._whole = frozenset(word for word in text.split() if not word.endswith("*"))
        self._stems = tuple(word[:-1] for word in text.split() if word.endswith("*"))
        self.is_in = lru_cache(maxsize=8192)(self._is_in)

    def _is_in(self, name: str) -> bool:
        return any(word in self._whole or word.startswith(self._stems) for word in _words(name))


_PLACES = "cuda* gpu* ngpu* usecuda usegpu nocuda cpu* device* mps xpu"
PLACES = Hint(_PLACES)
DEVICES = Hint(f"{_PLACES} nccl accelerat* backend* rank* distributed")
# What a test may ask about to keep a Mac from what it cannot do.
MAC_TESTS = Hint("mac macos darwin apple platform metal dtype* float* double fp precision support*")
# Functions that are for GPUs by their nature, or that are skipped without one.
FOR_GPUS = Hint("cuda gpu* nccl triton kernel* skip* require* test tests testing bench* profil*")
# Code whose work is on the CPU by habit, whatever device the model is on.
CPU_WORK = Hint(
    "init getitem iter next collat* dataset* transform transforms augment* process* preprocess*"
    " postprocess* tokeniz* sampler* convert* plot* visuali* draw* loader* dataloader* extraction"
    " extractor io data dataio"
)
# Functions that make samples, which a loader may run in its workers.
DATA_WORK = Hint("getitem collat* transform transforms augment*")
# Objects whose state is plain numbers.
TENSORLESS = Hint("sched* lrsched* scaler sampler loader dataloader")
LAYER = Hint("layer* block* conv* fc head*")
MOVING_DECORATOR = Hint(f"{_PLACES} move* to convert* cast* tensor* numpy offload* hook*")
NUMBER = Hint(
    "n num count size dim* len* scale factor ratio rate eps* alpha beta gamma lambda temp* tau"
    " step* epoch* min max threshold sigma lr p prob k width height period margin freq*"
)
RANK = Hint("rank")
BACKEND_TESTS = Hint("backend gloo")
OF_SEVERAL_MACHINES = (
    *("nnodes", "node_rank", "NODE_RANK", "GROUP_RANK", "LOCAL_WORLD_SIZE"),
    *("num_machines", "machine_rank", "SLURM_PROCID", "SLURM_NNODES"),
)
PRECISION_CONTEXT = Hint("autocast amp fp precision fwd float*")
PRECISION_TESTS = Hint("autocast amp dtype* fp bf half float* precision")
TRAINS = Hint("train* fit epoch*")
FUNCTION = Hint("fn func* callback* hook* train* eval* test* run fit save* wrap*")
# Context managers that decide where new tensors go.
PLACING_CONTEXT = Hint("device* empty meta init")
PREFETCHER = Hint("prefetch prefetcher*")
FILE_TEST = Hint("exists isfile file")
