"""What judges require of a record. Nothing here talks to a service, or reads a learner's code."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from labkit._control.experiment import UnknownCallerError
from labkit._course.verdict import Inconclusive, NotYet
from labkit._evidence import delays
from labkit._evidence.record import LOST_TRY, Record
from labkit._evidence.stalls import Stall
from labkit._resources.inventory import load

_HOW_TO_CALL = (
    "Read the connection inside the task, and add the route to the end of its `host`. "
    "`urljoin` drops the part of that address which names the task."
)


def doubt_about_callers(record: Record) -> str | None:
    """Work that a judge misses may have been done by a task that the mock did not recognise."""
    if unknown := [call for call in record.calls if call.from_outside]:
        return (
            f"The check cannot tell who sent `{unknown[0].method} {unknown[0].path}`, so it "
            "cannot judge this run. If you sent it yourself, check again. If a task sent it, "
            f"the address was not the connection's. {_HOW_TO_CALL}"
        )
    return None


def trusted(record: Record) -> Record:
    """The record with only what its tasks did. Raises if that cannot be known."""
    if record.lost_a_try:
        raise Inconclusive(LOST_TRY)
    for call in record.calls:
        if call.task_id is None and call.service not in (None, "dag-processor"):
            raise UnknownCallerError(
                f"The check cannot tell which task sent `{call.method} {call.path}`, so it cannot "
                "judge this run. The connection was read outside a running task: at the top of "
                f"the file, or in a trigger that was not given the task's headers. {_HOW_TO_CALL}"
            )
    return of_tasks(record)


def of_tasks(record: Record) -> Record:
    return replace(record, calls=tuple(call for call in record.calls if call.task_id is not None))


def unfinished(record: Record, stalls: Sequence[Stall], *, waited: float) -> NotYet:
    """The finding for runs in which nothing more would happen."""
    seen = " ".join(
        f"`{stall.dag_id}.{stall.task_id}` "
        f"{'waits for a retry' if stall.limit == 'retry_delay' else 'never started'}. "
        f"{stall.detail}"
        for stall in stalls
        if stall.limit != "upstream"
    )
    wanted = "every task runs to the end."
    if any(each.state == "running" for each in record.tries):
        seen = "a deadlock: each running task waited for a connection or a lock that another held."
    elif any(stall.limit == "retry_delay" for stall in stalls):
        wanted += f" The check waits for {waited} s, so keep `retry_delay` short."
    return NotYet(seen=seen, wanted=wanted)


def require_success(record: Record) -> None:
    if record.state != "success":
        failed = sorted({each.task_id for each in record.tries if each.state == "failed"})
        raise NotYet(
            seen=f"the run failed, in {', '.join(failed) or 'no task'}. "
            "Open the link above to read the task's log.",
            wanted="every task succeeds.",
        )


def require_each_once(done: Iterable[Hashable], asked: Sequence[Hashable], things: str) -> None:
    made, wanted = Counter(done), Counter(asked)
    missing, extra = (wanted - made).total(), (made - wanted).total()
    if missing or extra:
        raise NotYet(
            seen=f"{len(asked) - missing} of the {len(asked)} {things} that this run asked for"
            + (f", and {extra} that it did not ask for." if extra else "."),
            wanted="each of them exactly once. The check puts its own data in `params`.",
        )


def require_work(record: Record, dag_id: str, paths: Sequence[str]) -> None:
    """The DAG made exactly the calls to `paths`, once each."""
    made = [call.path for call in record.calls if call.dag_id == dag_id and call.status == 200]
    require_each_once(made, paths, "calls")


def require_made_again(record: Record, path: str) -> None:
    """For a task killed in mid-call. The API may have answered that call before it noticed."""
    later = [call for call in record.calls if (call.try_number or 0) > 1]
    if not any(call.path == path and call.status == 200 for call in later):
        raise NotYet(
            seen="after the task was killed, no later try made the export that it was asked for.",
            wanted="the export is made. The check puts its own day in `params`.",
        )


def require_size(record: Record, pool: str, slots: int) -> None:
    """Chained tasks, a second pool or a limit on the DAG can get one run right by luck."""
    size = {resize.pool: resize.slots for resize in record.resizes}.get(pool)
    if size != slots:
        fact = "does not exist" if size is None else f"has the size {size}"
        raise NotYet(
            seen=f"this run stayed within the limit, but `{pool}` {fact}.",
            wanted="a pool that lets any mix of DAGs use the resource up to its limit, and no "
            "more.",
        )


def require_within(record: Record, budget: int) -> None:
    if (peak := load.peak_workers(record.calls)) > budget:
        dags = " and ".join(sorted({f"`{call.dag_id}`" for call in record.calls}))
        raise NotYet(
            seen=f"{dags} kept {peak} of the API workers busy at once.",
            wanted=f"never more than {budget}.",
        )


def require_no_slack(record: Record, budget: int) -> None:
    """No call waited while the API had capacity for it. Call this last: it needs exact peaks."""
    if slack := load.first_slack(record.calls, budget):
        raise NotYet(
            seen=f"`{slack.waiting.dag_id}.{slack.waiting.task_id}` had to wait while only "
            f"{slack.busy_workers} of the {budget} API workers were in use.",
            wanted="no call waits while the API has capacity for it.",
        )
    require_exact(record)


def require_exact(record: Record) -> None:
    if not record.exact:
        raise Inconclusive(delays.why_inexact(record))
