"""einops."""

from devfix.libraries.effects import Effects, Follows, each

EFFECTS: Effects = each(Follows(), "rearrange repeat reduce", "einops.")
