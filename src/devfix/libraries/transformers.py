"""Hugging Face's transformers: its models and its `Trainer`."""

from dataclasses import replace

from devfix.libraries.effects import (
    Driver,
    Effects,
    Harmless,
    Model,
    ModuleBase,
    Runs,
    Unreadable,
    each,
    names,
)

# The method of a model that takes the same inputs as a call of it.
GENERATE = "generate"
# With this keyword, a model is put on the GPUs that there are.
DEVICE_MAP = "device_map"

_MODEL = Model(
    keywords=names("input_ids attention_mask token_type_ids pixel_values labels inputs_embeds"),
    calls=names(GENERATE),
    parts=names("classifier"),
    placed_by=names("device device_map load_in_8bit load_in_4bit quantization_config"),
    has_device=True,
)
_TRAINER = Driver(
    {
        **each(Runs({"compute_loss": ("model", "batch")}), "train evaluate predict"),
        **each(Harmless(), "save_model save_state log_metrics save_metrics add_callback"),
    },
    keeps="model",
    settings_switches=names("use_cpu no_cuda"),
)

EFFECTS: Effects = {
    "transformers.*PreTrainedModel": ModuleBase(has_device=True),
    "transformers.*Tokenizer*": Unreadable(),
    "transformers.DataCollator*": Unreadable(),
    **{
        f"transformers.{cls}.from_{source}": replace(_MODEL, loads_weights=True)
        for cls in ("AutoModel*", "*Model", "*For[A-Z]*")
        for source in ("pretrained", "config")
    },
    "transformers.*.*": Unreadable(),
    **each(_MODEL, "[A-Z]*Model [A-Z]*For[A-Z]*", "transformers."),
    **each(_TRAINER, "Trainer Seq2SeqTrainer", "transformers."),
    "transformers.get_*schedule*": Harmless(),
}

# A tokenizer gives CPU tensors when it is called with this keyword and value.
TENSORS_WANTED = ("return_tensors", "pt")
ENCODES_ONE = names("encode")
ENCODES_BATCH = names("encode_plus batch_encode_plus")
# The key that every encoded batch has.
TOKENS = "input_ids"
