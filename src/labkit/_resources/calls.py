"""The request log, which all the HTTP mocks share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from labkit._resources.identity import OfOneTry


@dataclass(frozen=True)
class Call(OfOneTry):
    """One request, from the mocks' own log. The task's fields are None if no task made it."""

    dag_id: str | None
    run_id: str | None
    task_id: str | None
    map_index: int | None
    try_number: int | None
    method: str
    path: str
    status: int | None
    workers: int
    start: float
    #: None while the call is in flight.
    end: float | None
    #: Why the gate released it: settled, impatient or cancelled. In live mode, live.
    released: str | None
    #: For a 429 with a Retry-After header, the seconds until the window closed.
    retry_after: float | None = None
    api_key: str | None = None
    #: The service in which the request was made.
    service: str | None = None
    #: The customers whose records the answer held, or who were mailed.
    customers: Sequence[int] = ()

    @classmethod
    def of(cls, logged: Mapping[str, Any]) -> Self:
        return cls(*(logged[field.name] for field in fields(cls)))

    @property
    def from_outside(self) -> bool:
        """It came without the part of the address that Airflow's connections add."""
        return self.service is None and self.task_id is None

    @property
    def is_stray(self) -> bool:
        """Such as a browser's request for an icon: it is from outside, and no mock served it."""
        return self.from_outside and self.status in (None, 401, 404, 405)

    @property
    def is_page(self) -> bool:
        """A page is about a run, and is not part of its work. Most come from no task."""
        return self.path.startswith("/pager/")

    @property
    def file(self) -> str:
        """The last part of the path: at the supplier a file, and at the mail API a campaign."""
        return self.path.rpartition("/")[2]
