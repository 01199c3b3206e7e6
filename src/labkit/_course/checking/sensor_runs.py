"""Runs DAGs whose sensors may never end, and cuts them short when they are overdue."""

from collections.abc import Sequence
from dataclasses import replace

from labkit._course.checking.check_context import CheckContext
from labkit._course.checking.sensor_judging import ENDED
from labkit._evidence.record import Record

_UNFINISHED = """SELECT dag_id, run_id, task_id, map_index FROM task_instance
                 WHERE state <> ALL(%s)"""


def run_each(
    context: CheckContext, dag_id: str, files: Sequence[str], *, deadline: float
) -> Record:
    """One run for each file, until each sensor has ended or has waited for `deadline` seconds."""
    unfinished: set[tuple[object, ...]] = set()

    def overdue(record: Record) -> bool:
        nonlocal unfinished
        unfinished = set(context.rows(_UNFINISHED, [list(ENDED)]))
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
