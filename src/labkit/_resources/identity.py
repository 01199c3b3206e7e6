"""How a record names the try that it belongs to."""

from operator import attrgetter

IDENTITY = ("dag_id", "run_id", "task_id", "map_index", "try_number")
_read_identity = attrgetter(*IDENTITY)


class OfOneTry:
    @property
    def identity(self) -> tuple[object, ...]:
        return _read_identity(self)
