"""The steps that the judges of sensors share. Each reads the supplier's log."""

from itertools import pairwise

from labkit._course import judging
from labkit._course.exercise import NotYet
from labkit._evidence.record import Call, Record, Try
from labkit._notebook.session import Session


def pokes_for(record: Record, file: str) -> list[Call]:
    return [poke for poke in record.pokes if poke.file == file]


def run_both(session: Session, dag_id: str, late: str, lost: str, *, deadline: float) -> Record:
    """One run for a file that comes and one for a file that never does, until they are overdue."""

    def overdue(record: Record) -> bool:
        began = [pokes[0].start for file in (late, lost) if (pokes := pokes_for(record, file))]
        ended = sum(state in ("success", "failed") for state in record.run_states)
        return len(began) + ended >= 2 and bool(began) and record.read_at > max(began) + deadline

    return judging.run_until(session, [(dag_id, {"file": f}) for f in (late, lost)], overdue)


def sensor_of(record: Record, file: str) -> Try:
    """The latest try of the task that first asked for `file`."""
    if not (pokes := pokes_for(record, file)) or pokes[0].task_id is None:
        raise NotYet(
            seen="no task asked the supplier for a file that this run was to wait for.",
            wanted="a sensor waits for each file in `params`, through the connection `supplier`.",
        )
    return [each for each in record.tries if each.identity[:4] == pokes[0].identity[:4]][-1]


def require_found(record: Record, file: str) -> None:
    sensor = sensor_of(record, file)
    found = any(poke.status == 200 for poke in pokes_for(record, file))
    if sensor.state != "success" or not found:
        state = sensor.state if sensor.state in ("success", "failed", "skipped") else "still going"
        raise NotYet(
            seen=f"the sensor for a file that came late was `{state}`, "
            f"{'although it had' if found else 'and had not'} seen the file.",
            wanted="it finds the file, and succeeds.",
        )


def require_gave_up(record: Record, file: str, earliest: int, latest: int, *, state: str) -> None:
    sensor, pokes = sensor_of(record, file), pokes_for(record, file)
    about, began = "the sensor for a file that never came", pokes[0].start
    wanted = f"it is `{state}` between {earliest} and {latest} seconds after its first poke."
    if sensor.state not in ("success", "failed", "skipped") or (sensor.end or 0) > began + latest:
        raise NotYet(seen=f"{about} had not given up after {latest} seconds.", wanted=wanted)
    if sensor.state != state:
        raise NotYet(seen=f"{about} ended as `{sensor.state}`.", wanted=wanted)
    if (sensor.end or 0) < began + earliest:
        raise NotYet(seen=f"{about} gave up too soon.", wanted=wanted)


def require_pace(record: Record, *, seconds: float) -> None:
    """On average, since a deferrable sensor makes its first two pokes close together."""
    for file in {poke.file for poke in record.pokes}:
        gaps = [b.start - a.start for a, b in pairwise(pokes_for(record, file))]
        if len(gaps) > 2 and sum(gaps) / len(gaps) < seconds:
            raise NotYet(
                seen="the supplier was asked for one file in rapid succession.",
                wanted=f"at least {seconds:g} s between pokes.",
            )
