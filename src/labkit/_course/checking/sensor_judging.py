"""The steps that the judges of sensors share. Each reads the supplier's log."""

from labkit._course.verdict import NotYet
from labkit._evidence.record import Record, Try
from labkit._resources.calls import Call

ENDED = ("success", "failed", "skipped")


def pokes_for(record: Record, file: str) -> list[Call]:
    return [poke for poke in record.pokes if poke.file == file]


def sensor_of(record: Record, file: str) -> Try:
    """The latest try of the task that first asked for `file`."""
    if pokes := [poke for poke in pokes_for(record, file) if poke.task_id is not None]:
        return [each for each in record.tries if each.identity[:4] == pokes[0].identity[:4]][-1]
    if refused := [call for call in record.calls if call.file == file and call.status == 405]:
        raise NotYet(
            seen=f"the file was asked for with {refused[0].method}, which the supplier refuses.",
            wanted="the sensor asks with GET.",
        )
    raise NotYet(
        seen="no task asked the supplier for a file that this run was to wait for.",
        wanted="a sensor waits for each file in `params`, through the connection `supplier`.",
    )


def require_found(record: Record, file: str) -> None:
    sensor = sensor_of(record, file)
    found = any(poke.status == 200 for poke in pokes_for(record, file))
    if sensor.state != "success" or not found:
        state = f"`{sensor.state}`"
        if sensor.state not in ENDED:
            state = f"{_waiting(sensor)} at the check's time limit"
        raise NotYet(
            seen=f"the sensor for a file that came late was {state}, "
            f"{'although it had' if found else 'and had not'} seen the file.",
            wanted="it finds the file, and succeeds.",
        )


def require_gave_up(record: Record, file: str, earliest: int, latest: int, *, state: str) -> None:
    sensor, pokes = sensor_of(record, file), pokes_for(record, file)
    about, began = "the sensor for a file that never came", pokes[0].start
    wanted = f"it is `{state}` between {earliest} and {latest} seconds after its first poke."
    if sensor.state not in ENDED or (sensor.end or 0) > began + latest:
        retried = sensor.state == "up_for_retry" or sensor.try_number > 1
        why = " A try had failed, and Airflow retries it." if retried else ""
        raise NotYet(
            seen=f"{about} had not stopped waiting after {latest} seconds.{why}", wanted=wanted
        )
    if sensor.state != state:
        raise NotYet(seen=f"{about} ended as `{sensor.state}`.", wanted=wanted)
    if (sensor.end or 0) < began + earliest:
        raise NotYet(seen=f"{about} stopped waiting too soon.", wanted=wanted)


def require_not_deferred(record: Record) -> None:
    """For a deadline of seconds, which a deferred sensor would meet in some runs and not others."""
    if any(stint.state == "deferred" for stint in record.stints):
        raise NotYet(
            seen="the sensor was deferred. Its `timeout` is then noticed up to 15 seconds late, "
            "so it meets this deadline only by luck.",
            wanted="a sensor that is not deferred.",
        )


def require_pace(record: Record, *, seconds: float) -> None:
    """A request that follows a successful one is a download, not a poke."""
    latest: dict[str, Call] = {}
    for poke in record.pokes:
        before = latest.get(poke.file)
        if before and before.status != 200 and poke.start - before.start < seconds:
            raise NotYet(
                seen="the supplier was asked for one file with too little time between pokes.",
                wanted=f"at least {seconds:g} s between pokes.",
            )
        latest[poke.file] = poke


def _waiting(sensor: Try) -> str:
    return "waiting for a retry" if sensor.state == "up_for_retry" else "still waiting"
