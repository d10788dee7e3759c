"""Replays MPI, PGAS and GPU training traces on simulated supercomputer networks.

>>> ranking = tracewind.compare("gen:shift,ranks=72,by=8", routing="all").summary
"""

import sys

from . import _native
from ._commands import compare, curve, inspect, open, run, sensitivity, study
from ._errors import ComputerError, Error, FailedRunsWarning, InputError, StallError
from ._inputs import Job
from ._results import Inspection, Report, Results
from ._workload import Builder, RankBuilder, Workload

__all__ = [
    "Builder",
    "ComputerError",
    "Error",
    "FailedRunsWarning",
    "InputError",
    "Inspection",
    "Job",
    "RankBuilder",
    "Report",
    "Results",
    "StallError",
    "Workload",
    "compare",
    "curve",
    "inspect",
    "open",
    "run",
    "sensitivity",
    "study",
]
__version__ = _native.__version__

_native.declare_host(
    library=_native.__file__, command=[sys.executable, "-m", "tracewind"]
)
