"""torchaudio's transforms that keep a window or a filter."""

from devfix.libraries.effects import Effects, Model, each

EFFECTS: Effects = each(Model(), "MelSpectrogram MelScale MFCC Resample", "torchaudio.transforms.")
