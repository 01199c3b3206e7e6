"""What Airflow and the API recorded during one experiment. Times are seconds since the epoch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Try:
    """One try of one task instance, from Airflow's tables."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    state: str | None
    pool: str
    pool_slots: int
    scheduled: float | None
    queued: float | None
    start: float | None
    end: float | None


@dataclass(frozen=True)
class Call:
    """One request, from the API's own log. The task's fields are None if no task made it."""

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
    #: Why the gate let it go: settled, impatient or cancelled.
    released: str | None


@dataclass(frozen=True)
class Resize:
    pool: str
    slots: int
    at: float


@dataclass(frozen=True)
class Record:
    began: float
    read_at: float
    run_states: tuple[str, ...]
    tries: tuple[Try, ...]
    calls: tuple[Call, ...]
    #: Every pool's size at the start, then each change made through `lab.pools`.
    resizes: tuple[Resize, ...]

    @property
    def state(self) -> str:
        """The state of the run, or of the least finished or least successful of several."""
        return min(self.run_states, key=("running", "queued", "failed", "success").index)

    @property
    def finished(self) -> bool:
        return self.state in ("failed", "success")

    @property
    def exact(self) -> bool:
        """False if the gate ever gave up waiting, in which case a peak may be too low."""
        return all(call.released != "impatient" for call in self.calls)
