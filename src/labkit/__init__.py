"""The lab kit of Airflow in Production. A notebook begins with `lab = labkit.start("pools")`.

The names in `__all__` are public, and docs/reference.md describes them. Anything whose name or
module begins with an underscore is private.
"""

from labkit._course.exercise import Verdict
from labkit._course.lab import Lab, start
from labkit._errors import DagImportError, LabError, StackBusyError, StackError
from labkit._notebook.pools import Pools
from labkit._notebook.run import Run

__all__ = [
    "DagImportError",
    "Lab",
    "LabError",
    "Pools",
    "Run",
    "StackBusyError",
    "StackError",
    "Verdict",
    "start",
]
