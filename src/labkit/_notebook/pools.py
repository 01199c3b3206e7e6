"""`lab.pools`: Airflow's pools, through its REST API."""

import pandas as pd

from labkit._arguments import checked
from labkit._control.cleanup import DEFAULT_POOL
from labkit._control.context import Context
from labkit._errors import LabError
from labkit._evidence.record import Resize

_MAX_SLOTS = 2**31 - 1
_MAX_NAME = 256
_PAGE = 100


@checked
class Pools:
    """Create, resize, delete and list pools."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def set(
        self,
        name: str,
        slots: int,
        *,
        description: str | None = None,
        include_deferred: bool | None = None,
    ) -> None:
        """Create the pool or resize it. 0 slots closes it, and -1 removes its limit.

        An option that is left out keeps the value it has.
        """
        if not 0 < len(name) <= _MAX_NAME or not name.isprintable():
            raise LabError(f"A pool's name is a string of 1 to {_MAX_NAME} printable characters.")
        if not -1 <= slots <= _MAX_SLOTS:
            raise LabError(
                f"{slots!r} is not a size for a pool. Give a whole number up to {_MAX_SLOTS:,}, "
                "0 to close the pool, or -1 for no limit."
            )
        slots = int(slots)
        deferred = None if include_deferred is None else bool(include_deferred)
        options = {"description": description, "include_deferred": deferred}
        pool = {"name": name, "slots": slots} | {k: v for k, v in options.items() if v is not None}
        action = {"action": "create", "action_on_existence": "overwrite", "entities": [pool]}
        with self._context.working() as clients:
            at = clients.metadata.now().timestamp()
            answer = clients.airflow.call("PATCH", "/pools", json={"actions": [action]})
        if errors := answer["create"]["errors"]:
            raise LabError(f"Airflow refused the pool {name}: {errors[0]['error']}")
        self._context.resizes.append(Resize(name, slots, at))

    def delete(self, name: str) -> None:
        """Delete the pool, if it exists. Tasks that name it will wait for ever."""
        if name == DEFAULT_POOL:
            raise LabError(f"Airflow does not let {DEFAULT_POOL} be deleted. Resize it instead.")
        with self._context.working() as clients:
            clients.airflow.delete_pools([name])

    def table(self) -> pd.DataFrame:
        """Every pool, with the figures of the UI's Pools page."""
        pools: list[dict[str, object]] = []
        with self._context.working() as clients:
            while page := clients.airflow.call(
                "GET", "/pools", params={"limit": _PAGE, "offset": len(pools)}
            )["pools"]:
                pools += page
        columns = ["slots", "occupied_slots", "scheduled_slots", "open_slots"]
        return pd.DataFrame(pools).set_index("name").sort_index()[columns]
