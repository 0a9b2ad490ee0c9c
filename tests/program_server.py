"""Imports torch once, then forks for each program that the `run_program` fixture sends."""

import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import traceback

import torch

from devfix.cuda import emulate
from devfix.cuda.mps import fallback

REAL = "--real-cuda" in sys.argv
SECONDS = 120


def become(script, gpus, cwd, args, mps, variables):
    """Be `python script args` on a machine with that many GPUs, and give the exit status."""
    signal.alarm(SECONDS)
    os.chdir(cwd)
    os.environ.update(variables)
    if REAL:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES") or ",".join(map(str, range(gpus)))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible.split(",")[:gpus])
    else:
        emulate(gpus, mps)
        if mps:
            fallback.read_at_next_import()
    sys.argv = [script, *args]
    sys.path[0] = os.path.dirname(os.path.abspath(script))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def start(request, variables, out, err):
    child = os.fork()
    if not child:
        status = 1
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(out.fileno(), 1)
            os.dup2(err.fileno(), 2)
            status = become(**request, variables=variables)
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)
    return child


def as_by_torchrun(ranks):
    """The variables of each rank."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    job |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(ranks))
    return [job | dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)) for rank in range(ranks)]


def wait_for(children):
    """The first failure ends the job."""
    status = 0
    while children:
        child, ending = os.wait()
        children.remove(child)
        if ending and not status:
            status = os.waitstatus_to_exitcode(ending)
            for other in children:
                os.kill(other, signal.SIGKILL)
    return status


def run(request):
    ranks = request.pop("ranks")
    with tempfile.TemporaryFile("a+b") as out, tempfile.TemporaryFile("a+b") as err:
        processes = as_by_torchrun(ranks) if ranks else [{}]
        status = wait_for([start(request, variables, out, err) for variables in processes])
        out.seek(0)
        err.seek(0)
        return status, out.read().decode(errors="replace"), err.read().decode(errors="replace")


def real_gpus():
    """Counted in another process: a fork cannot use CUDA once its parent has."""
    count = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    return int(subprocess.check_output(count))


if __name__ == "__main__":
    sys.dont_write_bytecode = True  # tests rewrite a file within one tick of its time stamp
    torch.set_num_threads(1)
    if "--jobs" in sys.argv:
        importlib.import_module("torch._dynamo")  # which DDP would, and that takes seconds
    if not REAL:
        emulate(0)
    print(json.dumps(real_gpus() if REAL else None), flush=True)
    for line in sys.stdin:
        print(json.dumps(run(json.loads(line))), flush=True)
