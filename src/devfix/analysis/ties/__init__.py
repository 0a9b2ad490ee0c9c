"""Which values of a program that works on the CPU would have to leave it together.

`check` looks for one value that has been left behind. A port moves a model, and with it all that
the model meets, so it reads the same interpretation for the meetings that succeed.
"""

from devfix.analysis.ties.graph import Conversion, ForeignTensor, Origin, Ties
from devfix.analysis.ties.reading import find_ties

__all__ = ["Conversion", "ForeignTensor", "Origin", "Ties", "find_ties"]
