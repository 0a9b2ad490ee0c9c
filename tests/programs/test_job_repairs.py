"""Safe repairs whose obvious form would break a launch or a caller that works."""

import pytest
from outcomes import repaired
from program_samples import EVERY

FORMS = {
    "jobs/local-rank-as-text": "set_device(local_rank % torch.cuda.device_count())",
    "jobs/rank-as-text": "{int(rank) % torch.cuda.device_count()}",
    "jobs/local-rank-with-a-default": '["SLURM_PROCID"]) % torch.cuda.device_count())',
    "jobs/gpu-option-for-jobs-only": "DDP(net.to(args.gpu), ",
    "training/mask-for-integers-too": "if values.is_floating_point() else -1e9",
}


@pytest.mark.parametrize("name", FORMS)
def test_a_repair_has_the_form_that_spares_other_runs(name):
    [sample] = [it for it in EVERY if it.name == name]
    assert FORMS[name] in repaired(sample).program.files["main.py"]
