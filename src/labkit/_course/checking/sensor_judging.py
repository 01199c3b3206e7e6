"""The steps that the judges of sensors share. Each reads the supplier's log."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from labkit._course.checking.check_context import CheckContext
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record, Try
from labkit._resources.calls import Call

_ENDED = ("success", "failed", "skipped")
_UNFINISHED = """SELECT dag_id, run_id, task_id, map_index FROM task_instance
                 WHERE state <> ALL(%s)"""


def pokes_for(record: Record, file: str) -> list[Call]:
    return [poke for poke in record.pokes if poke.file == file]


def run_both(
    context: CheckContext, dag_id: str, late: str, lost: str, *, deadline: float
) -> Record:
    """One run for a file that comes and one for a file that never does, until they are overdue."""
    return run_each(context, dag_id, [late, lost], deadline=deadline)


def run_each(
    context: CheckContext, dag_id: str, files: Sequence[str], *, deadline: float
) -> Record:
    """One run for each file, until each sensor has ended or has waited for `deadline` seconds."""
    unfinished: set[tuple[object, ...]] = set()

    def overdue(record: Record) -> bool:
        nonlocal unfinished
        rows = context.lab.sql(_UNFINISHED, [list(_ENDED)])
        unfinished = set(rows.itertuples(index=False, name=None))
        first_pokes = {poke.identity[:4]: poke.start for poke in reversed(record.pokes)}
        began = [start for sensor, start in first_pokes.items() if sensor in unfinished]
        return bool(began) and record.read_at > max(began) + deadline

    record = context.run_until([(dag_id, {"file": file}) for file in files], overdue)
    if record.finished:
        return record
    # A record shows a try as failed even while its task waits for a retry.
    tries = [
        replace(each, state="up_for_retry")
        if each.state == "failed" and each.identity[:4] in unfinished
        else each
        for each in record.tries
    ]
    return replace(record, tries=tuple(tries))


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
        if sensor.state not in _ENDED:
            state = f"{_waiting(sensor)} when the time was up"
        raise NotYet(
            seen=f"the sensor for a file that came late was {state}, "
            f"{'although it had' if found else 'and had not'} seen the file.",
            wanted="it finds the file, and succeeds.",
        )


def require_gave_up(record: Record, file: str, earliest: int, latest: int, *, state: str) -> None:
    sensor, pokes = sensor_of(record, file), pokes_for(record, file)
    about, began = "the sensor for a file that never came", pokes[0].start
    wanted = f"it is `{state}` between {earliest} and {latest} seconds after its first poke."
    if sensor.state not in _ENDED or (sensor.end or 0) > began + latest:
        retried = sensor.state == "up_for_retry" or sensor.try_number > 1
        why = " A try had failed, and Airflow retries it." if retried else ""
        raise NotYet(seen=f"{about} had not given up after {latest} seconds.{why}", wanted=wanted)
    if sensor.state != state:
        raise NotYet(seen=f"{about} ended as `{sensor.state}`.", wanted=wanted)
    if (sensor.end or 0) < began + earliest:
        raise NotYet(seen=f"{about} gave up too soon.", wanted=wanted)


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
    for file in sorted({poke.file for poke in record.pokes}):
        for first, second in pairwise(pokes_for(record, file)):
            if first.status != 200 and second.start - first.start < seconds:
                raise NotYet(
                    seen="the supplier was asked for one file in rapid succession.",
                    wanted=f"at least {seconds:g} s between pokes.",
                )


def _waiting(sensor: Try) -> str:
    return "waiting for a retry" if sensor.state == "up_for_retry" else "still waiting"
