"""The rules that every drill is judged by. Each says what it saw, and none names a cause."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date

from labkit._course.drills.evidence import DagRun, Evidence
from labkit._course.drills.variant import Variant
from labkit._course.verdict import NotYet
from labkit._resources.calls import Call
from labkit._resources.inventory.load import peak_workers

PAYMENTS_A_DAY = 24
UNFINISHED = ("queued", "running")
_SHOWN = 4


def service_is_restored(seen: Evidence, variant: Variant, days: Sequence[date]) -> None:
    problems = [_unfinished(seen, run) for run in seen.runs if run.state in UNFINISHED]
    for feed in sorted(variant.feeds):
        for day in days:
            runs = [run for run in seen.runs if (run.dag_id, run.day) == (feed, day)]
            if not runs:
                problems.append(f"{feed} has no run for {day}")
            elif all(run.state == "failed" for run in runs):
                problems.append(f"{_name(runs[0])} has failed")
    _require_none(problems, "a successful run of each feed for each night, and no unfinished run.")


def work_is_done_once(seen: Evidence, variant: Variant, days: Sequence[date]) -> None:
    problems = []
    for feed in sorted(variant.feeds):
        for day in days:
            rows, payments = seen.loaded(feed, day)
            if payments != PAYMENTS_A_DAY:
                problems.append(f"{feed} has {payments} of the {PAYMENTS_A_DAY} payments of {day}")
            elif rows != payments:
                problems.append(f"{feed} has {rows} rows for the {payments} payments of {day}")
        due = Counter(path for day in days for path in variant.requests(feed, day))
        answered = Counter(c.path for c in seen.calls if c.dag_id == feed and c.status == 200)
        if missing := due - answered:
            problems.append(f"{feed} has no answer to `GET {next(iter(missing))}` for one night")
    _require_none(problems, "each payment loaded once by each feed, and each request answered.")


def limit_held(calls: Sequence[Call], variant: Variant) -> None:
    problems = []
    if (peak := peak_workers(calls)) > variant.limit:
        problems.append(f"the API had {peak} requests at once")
    if refused := sum(call.status == 429 for call in calls):
        problems.append(f"the API refused {refused} of the requests with the status 429")
    _require_none(problems, f"at most {variant.limit} requests at once.")


def pools_enforce_the_limit(seen: Evidence, variant: Variant, day: date) -> None:
    """In live mode a peak depends on timing, so a night can stay within the limit by chance."""
    paths = {path for feed in variant.feeds for path in variant.requests(feed, day)}
    callers = {(c.dag_id, c.run_id, c.task_id) for c in seen.calls if c.path in paths}
    sizes: dict[str, list[int]] = defaultdict(list)
    for task in seen.tasks:
        if task.day == day and (task.dag_id, task.run_id, task.task_id) in callers:
            sizes[task.pool].append(task.pool_slots)
    slots = {pool: seen.pools.get(pool, 0) for pool in sorted(sizes)}
    allowed = sum(math.inf if n < 0 else n // min(sizes[pool]) for pool, n in slots.items())
    if allowed > variant.limit:
        listed = ", ".join(f"`{pool}` with {n} slots" for pool, n in slots.items())
        raise NotYet(
            seen=f"the tasks that call the API are in {listed}.",
            wanted=f"pools that allow at most {variant.limit} of these tasks at once, in total.",
        )


def _unfinished(seen: Evidence, run: DagRun) -> str:
    of_run = [t for t in seen.tasks if (t.dag_id, t.run_id) == (run.dag_id, run.run_id)]
    active = sorted({f"`{t.task_id}` is {t.state}" for t in of_run if t.state and not t.ended})
    tasks = f" ({', '.join(active)})" if active else ""
    return f"{_name(run)} is still {run.state}{tasks}"


def _name(run: DagRun) -> str:
    """With both, because a scheduled run's id has the end of its interval: the next day."""
    return f"the run `{run.run_id}` of {run.dag_id}" + (f", for {run.day}," if run.day else "")


def _require_none(problems: Iterable[str], wanted: str) -> None:
    if found := list(problems):
        more = (
            [f"{len(found) - _SHOWN} more problems"] if len(found) > _SHOWN + 1 else found[_SHOWN:]
        )
        raise NotYet(seen=".\nAlso: ".join([*found[:_SHOWN], *more]) + ".", wanted=wanted)
