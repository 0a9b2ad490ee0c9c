"""What devfix knows about `torch.distributed` and the programs that launch its jobs."""

from __future__ import annotations

from typing import NamedTuple

from devfix.libraries.effects import names

PREFIX = "torch.distributed."
START = PREFIX + "init_process_group"
GET_RANK = PREFIX + "get_rank"
# By its command, the module of each launcher.
LAUNCHERS = {
    "torchrun": "torch.distributed.run",
    "accelerate": "accelerate.commands.accelerate_cli",
}
LAUNCHER_MODULES = frozenset(
    {*LAUNCHERS.values(), "torch.distributed.launch", "accelerate.commands.launch"}
)
# Their options for the number of ranks on this machine.
RANK_COUNTS = names("--nproc_per_node --nproc-per-node --num_processes --num-processes")

# The variables that tell a rank its number on its machine, and in the job.
LOCAL_RANK_VARIABLES = names("LOCAL_RANK SLURM_LOCALID OMPI_COMM_WORLD_LOCAL_RANK")
GLOBAL_RANK_VARIABLES = names("RANK SLURM_PROCID OMPI_COMM_WORLD_RANK")
# Calls that make the GPU which they are given the current one.
SETTING_THE_GPU = ("set_device", "set_device_index", "set_device_idx")
# CUDA reads it once, when it is first asked whether there is a GPU.
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
# Each of these may give a rank a GPU of its own.
CHOOSING_A_GPU = (*SETTING_THE_GPU, VISIBLE_GPUS, "init_device_mesh", "DeviceMesh", "deepspeed")


class Parameter(NamedTuple):
    name: str
    is_written: bool = False
    # NCCL refuses it if it is not.
    is_contiguous: bool = True


_IN_PLACE = (Parameter("tensor", True),)
_INTO_ONE = (Parameter("output_tensor", True), Parameter("input_tensor"))
_OUTPUT_AND_INPUT = (Parameter("output", True), Parameter("input"))
# The first parameters of each, which take tensors.
COLLECTIVES = {
    **dict.fromkeys(names("all_reduce broadcast reduce", PREFIX), _IN_PLACE),
    **dict.fromkeys(names("all_gather_into_tensor all_gather_single", PREFIX), _INTO_ONE),
    **dict.fromkeys(
        names("reduce_scatter_tensor reduce_scatter_single all_to_all_single", PREFIX),
        _OUTPUT_AND_INPUT,
    ),
    PREFIX + "all_gather": (Parameter("tensor_list", True, False), Parameter("tensor")),
    PREFIX + "reduce_scatter": (Parameter("output", True), Parameter("input_list", False, False)),
    **dict.fromkeys(names("gather send isend", PREFIX), (Parameter("tensor", False, False),)),
    **dict.fromkeys(names("scatter recv irecv", PREFIX), (Parameter("tensor", True, False),)),
}
# They put their bytes on the current GPU.
OBJECT_COLLECTIVES = names(
    "all_gather_object broadcast_object_list gather_object scatter_object_list", PREFIX
)
# Their result is not contiguous, but for a dimension of size one.
TRANSPOSING = names("t T mT transpose permute movedim swapaxes swapdims")
