"""How a record names the try that it belongs to."""

IDENTITY = ("dag_id", "run_id", "task_id", "map_index", "try_number")


class OfOneTry:
    @property
    def identity(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in IDENTITY)
