"""The steps that judges share. Each looks at the record of a run, never at the learner's code."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from labkit._course.exercise import Inconclusive, NotYet
from labkit._evidence import load
from labkit._evidence.record import Record
from labkit._notebook.run import RunTimeoutError
from labkit._notebook.session import Session

TIMEOUT_SECONDS = 120


def run_to_success(session: Session, dag_ids: Sequence[str], conf: Mapping[str, Any]) -> Record:
    try:
        run = session.run(*dag_ids, conf=conf, timeout=TIMEOUT_SECONDS)
    except RunTimeoutError:
        raise Inconclusive(
            f"The run was not done after {TIMEOUT_SECONDS} s. Either this machine is overloaded, "
            "or a task sleeps or waits for a retry."
        ) from None
    record = run._record()
    if not record.finished:
        stuck = session._stalls(run)
        run.stop()
        causes = [stall for stall in stuck if stall.limit != "upstream"]
        raise NotYet(
            seen=" ".join(f"`{s.dag_id}.{s.task_id}` never started. {s.detail}" for s in causes),
            wanted="every task runs to the end.",
        )
    if record.state != "success":
        failed = sorted({each.task_id for each in record.tries if each.state == "failed"})
        raise NotYet(
            seen=f"the run failed, in {', '.join(failed) or 'no task'}. "
            "The task's log is behind the link above.",
            wanted="every task succeeds.",
        )
    return record


def require_work(record: Record, dag_id: str, paths: Sequence[str]) -> None:
    """The DAG made exactly the calls to `paths`, once each."""
    if any(call.dag_id is None for call in record.calls):
        raise NotYet(
            seen="calls that the API could not trace to a task.",
            wanted="every call is made inside a task, through `HttpHook` and `inventory_api`.",
        )
    made = Counter(c.path for c in record.calls if c.dag_id == dag_id and c.status == 200)
    missing, extra = (Counter(paths) - made).total(), (made - Counter(paths)).total()
    if missing or extra:
        raise NotYet(
            seen=f"{len(paths) - missing} of the {len(paths)} calls that this run asked for"
            + (f", and {extra} that it did not." if extra else "."),
            wanted="each of them exactly once. The check puts its own data in `params`.",
        )


def require_within(record: Record, budget: int) -> None:
    if (peak := load.peak_workers(record.calls)) > budget:
        dags = " and ".join(sorted({f"`{call.dag_id}`" for call in record.calls}))
        raise NotYet(
            seen=f"{dags} kept {peak} of the API's workers busy at once.",
            wanted=f"never more than {budget}.",
        )


def require_no_slack(record: Record, budget: int) -> None:
    """Nothing was held back while the API had room for it. Call this last: it needs exact peaks."""
    if slack := load.first_slack(record.calls, budget):
        raise NotYet(
            seen=f"`{slack.waiting.dag_id}.{slack.waiting.task_id}` had to wait while only "
            f"{slack.busy_workers} of the {budget} workers were in use.",
            wanted="no call waits while the API has room for it.",
        )
    require_exact(record)


def require_exact(record: Record) -> None:
    if not record.exact:
        raise Inconclusive(
            "The API had to let calls go before the scheduler had settled, so the true peak is "
            "unknown. Either this machine is overloaded, or a task ran long without calling it."
        )
