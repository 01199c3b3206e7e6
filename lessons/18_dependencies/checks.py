"""Lab 18's exercises. Each check runs several nights side by side."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from labkit._clients.airflow import RunRefusedError, route
from labkit._course.checking.check_context import TIMEOUT_SECONDS, CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import Inconclusive, NotYet
from labkit._polling import ticks

ENDED = ("success", "failed")


def _trigger(context: CheckContext, dag_id: str, run_id: str, at: datetime, **conf: str) -> None:
    body = {"dag_run_id": run_id, "logical_date": at.isoformat(), "conf": conf}
    response = context.lab.rest("POST", route("dags", dag_id, "dagRuns"), json=body)
    if response.is_error:
        raise RunRefusedError(dag_id, response.text)


def _run_ids(context: CheckContext, nights: Iterable[str]) -> dict[str, str]:
    """With a random part, because a run with an earlier id would add to that run's logs."""
    return {name: f"{name}_{context.random.randrange(16**6):06x}" for name in nights}


def _pause(context: CheckContext, dag_id: str, *, paused: bool) -> None:
    context.lab.rest("PATCH", route("dags", dag_id), json={"is_paused": paused}).raise_for_status()


def _run_states(context: CheckContext, dag_id: str) -> dict[str, str]:
    return dict(context.rows("SELECT run_id, state FROM dag_run WHERE dag_id = %s", [dag_id]))


def _delete_runs(context: CheckContext, dag_id: str) -> None:
    for run_id in _run_states(context, dag_id):
        context.lab.rest("DELETE", route("dags", dag_id, "dagRuns", run_id)).raise_for_status()
    _pause(context, dag_id, paused=False)


def _served(context: CheckContext, after: int = 0) -> set[tuple[str, bool]]:
    """Each path that was asked of the supplier, and whether that request succeeded."""
    calls = context.lab.calls().iloc[after:]
    calls = calls[calls.status.notna()]
    paths = [path.removeprefix("/supplier") for path in calls.path]
    return set(zip(paths, calls.status < 400, strict=True))


def _await(context: CheckContext, dag_id: str, done: Callable[[], object]) -> None:
    for _ in ticks(TIMEOUT_SECONDS, every=0.3):
        if done():
            return
    unfinished = context.rows(
        "SELECT DISTINCT task_id || ' is ' || state FROM task_instance WHERE dag_id = %s AND state "
        "IN ('scheduled', 'queued', 'running', 'deferred', 'up_for_retry', 'up_for_reschedule')",
        [dag_id],
    )
    raise Inconclusive(
        f"After {TIMEOUT_SECONDS} s, the runs of `{dag_id}` were not ready to be judged: "
        f"{', '.join(sorted(row[0] for row in unfinished)) or 'no task has started'}. "
        "Keep `poke_interval` and `retry_delay` short."
    )


# Exercise 1

REPORT = "stock_report"
LOAD = """
from airflow.sdk import DAG, task

with DAG("load_stock", params={"fails": ""}):

    @task
    def step(params, ti):
        if params["fails"] == ti.task_id:
            raise RuntimeError("The check made this task fail.")

    step.override(task_id="extract")() >> step.override(task_id="load")()
"""
Outcome = Literal["published", "waited", "failed", "green"]


class Case(NamedTuple):
    #: The report's day in March. Its load is on the evening before.
    day: int
    #: The task of the load that fails, if any. None means that the load has no run.
    fails: str | None
    when: str
    wanted: Outcome


CASES = {
    "load_succeeded": Case(2, "", "the load had succeeded", "published"),
    "load_not_run": Case(3, None, "the load had not run yet", "waited"),
    "load_failed": Case(4, "load", "`load` had failed", "failed"),
    "extract_failed": Case(5, "extract", "`extract` had failed", "failed"),
}
#: The states of `load` in the runs that an earlier check may have left.
_LOAD_STATES = {
    "load_succeeded": "success",
    "load_failed": "failed",
    "extract_failed": "upstream_failed",
}
_SEEN: dict[Outcome, str] = {
    "published": "the report was published",
    "waited": "the sensor kept waiting",
    "failed": "the report's run failed",
    "green": "the report's run succeeded with no report",
}
_WANTED: dict[Outcome, str] = {
    "published": "the report is published. The sensor's log has the date that it looked for.",
    "waited": "the sensor waits for that load.",
    "failed": "the report's run fails at the first poke, and publishes nothing.",
}


def the_right_load(context: CheckContext) -> str:
    context.stop_runs()
    load = context.save_rival("load_stock", LOAD)
    due = {name: datetime(2026, 3, case.day, 4, tzinfo=UTC) for name, case in CASES.items()}
    loads = {name: case.fails for name, case in CASES.items() if case.fails is not None}
    if _load_states(context) != _LOAD_STATES:
        _delete_runs(context, load)
        for name, fails in loads.items():
            _trigger(context, load, name, due[name] - timedelta(hours=4.5), fails=fails)
        _await(context, load, lambda: set(_run_states(context, load).values()) <= set(ENDED))

    _delete_runs(context, REPORT)
    earlier_calls = len(context.lab.calls())
    ids = _run_ids(context, CASES)
    outcomes: dict[str, Outcome] = {}

    def all_decided() -> bool:
        states = _run_states(context, REPORT)
        served = _served(context, earlier_calls)
        for name in CASES.keys() - outcomes.keys():
            published = (f"/files/report-{due[name]:%Y-%m-%d}", True) in served
            tasks = _task_logs(context, ids[name])
            if found := outcome(states[ids[name]], tasks, published=published):
                outcomes[name] = found
        return len(outcomes) == len(CASES)

    try:
        for name in CASES:
            _trigger(context, REPORT, ids[name], due[name])
        _await(context, REPORT, all_decided)
    finally:
        context.stop_runs()
    return judge_the_right_load(outcomes)


def _load_states(context: CheckContext) -> dict[str, str]:
    query = (
        "SELECT run_id, state FROM task_instance WHERE (dag_id, task_id) = ('load_stock', 'load')"
    )
    return dict(context.rows(query))


def _task_logs(context: CheckContext, run_id: str) -> list[tuple[str, str]]:
    """The state and the log of each task that has started, and has not succeeded."""
    query = """
        SELECT task_id, try_number, state FROM task_instance WHERE dag_id = %s AND run_id = %s
        AND state IN ('running', 'deferred', 'up_for_reschedule', 'failed')"""
    tasks = route("dags", REPORT, "dagRuns", run_id, "taskInstances")
    return [
        (state, context.lab.rest("GET", tasks + route(task_id, "logs", str(number))).text)
        for task_id, number, state in context.rows(query, [REPORT, run_id])
    ]


def outcome(run_state: str, tasks: Sequence[tuple[str, str]], *, published: bool) -> Outcome | None:
    """What one night's run did, or None if that is not known yet."""
    if published:
        return "published"
    for state, log in tasks:
        # Each of these shows that a poke has ended, and has not ended the wait.
        if state == "up_for_reschedule" or log.count("Poking") > 1 or "Sleeping for" in log:
            return "waited"
    if run_state in ENDED:
        return "failed" if run_state == "failed" else "green"
    return None


def judge_the_right_load(outcomes: Mapping[str, Outcome]) -> str:
    for name, case in CASES.items():
        if outcomes[name] != case.wanted:
            raise NotYet(
                seen=f"on the night when {case.when}, {_SEEN[outcomes[name]]}.",
                wanted=_WANTED[case.wanted],
            )
    return (
        "The report followed the good load, waited for the late one, and failed after each failure."
    )


# Exercise 2

MORNING = "morning_report"
NIGHTS = {
    "good": "all was well",
    "retry": "`build` needed a retry",
    "slow": "the orders came after 3 h 45 min",
    "fails": "`build` failed on every try",
    "late": "the orders never came",
    "queued": "the run stayed `queued`",
}
#: The nights that must have had their page at each moment. Every other night must have none.
PAGED = {
    "3 h 45 min": {"fails"},
    "4 h 15 min": {"fails", "late", "queued"},
    "a day": {"fails", "late"},
}
UPLOAD = """
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task

with DAG("upload_orders", params={"name": ""}):

    @task
    def upload(params):
        HttpHook("PUT", "supplier").run(f"/files/{params['name']}")

    upload()
"""


class Night(NamedTuple):
    """What is known about one night's run."""

    state: str
    built: bool
    cleaned: bool


class Page(NamedTuple):
    summary: str
    delivered: bool


class _Nights:
    """The runs of one check. Each has its own files at the supplier."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self.ids = _run_ids(context, NIGHTS)
        self._started: list[str] = []

    def file(self, kind: str, night: str) -> str:
        return f"{kind}-{self.ids[night]}.csv"

    def start(self, *nights: str) -> None:
        for night in nights:
            conf = {kind: self.file(kind, night) for kind in ("orders", "prices")}
            # Nearly now, so that a deadline may also count from the logical date.
            at = self._context.rows("SELECT now()")[0][0] - timedelta(seconds=1)
            _trigger(self._context, MORNING, self.ids[night], at, **conf)
            self._started.append(night)

    def await_ended(self, *nights: str, waiting: Sequence[str] = ()) -> None:
        """Also waits until each night in `waiting` has asked for its orders, or has ended."""

        def ready() -> bool:
            ended = {name for name, night in self.read().items() if night.state in ENDED}
            served = _served(self._context)
            asked = {n for n in waiting if (f"/files/{self.file('orders', n)}", False) in served}
            return {*nights, *waiting} <= ended | asked

        _await(self._context, MORNING, ready)

    def read(self) -> dict[str, Night]:
        states, served = _run_states(self._context, MORNING), _served(self._context)
        return {
            night: Night(
                state=states[self.ids[night]],
                built=(f"/files/{self.file('prices', night)}", True) in served,
                cleaned=(f"/files/{self.file('orders', night)}.done", True) in served,
            )
            for night in self._started
        }

    def judge_after(self, hours: float, moment: str) -> None:
        self._context.lab.pager.wait(MORNING, hours=hours)
        table = self._context.lab.pager.pages()
        pages = [Page(*page) for page in zip(table.summary, table.delivered, strict=True)]
        judge_pages(moment, self.read(), self.ids, pages)


def one_page(context: CheckContext) -> str:
    lab, nights = context.lab, _Nights(context)
    context.stop_runs()
    _delete_runs(context, MORNING)
    lab.pager.clear()
    present = [nights.file("orders", night) for night in ("good", "retry", "fails")]
    present += [nights.file("prices", night) for night in NIGHTS if night != "fails"]
    lab.supplier.configure(
        arrivals=dict.fromkeys(present, 0), errors={nights.file("prices", "retry"): [1]}
    )
    try:
        nights.start("good", "retry", "fails", "slow", "late")
        nights.await_ended("good", "retry", "fails", waiting=["slow", "late"])
        judge_work({name: nights.read()[name] for name in ("good", "retry", "fails")})
        nights.judge_after(3.75, "3 h 45 min")

        upload = context.save_rival("upload_orders", UPLOAD)
        now = context.rows("SELECT now()")[0][0]
        _trigger(context, upload, nights.ids["slow"], now, name=nights.file("orders", "slow"))
        nights.await_ended("slow")
        judge_work({"slow": nights.read()["slow"]})
        nights.judge_after(0.5, "4 h 15 min")
        nights.judge_after(20, "a day")

        # Last, because pausing also halts the other runs.
        _pause(context, MORNING, paused=True)
        nights.start("queued")
        nights.judge_after(4.25, "4 h 15 min")
    finally:
        context.stop_runs()
        _pause(context, MORNING, paused=False)
    return "Each of the 3 bad nights paged exactly once, and the 3 good nights did not page."


def judge_work(nights: Mapping[str, Night]) -> None:
    """For runs that have ended."""
    for name, night in nights.items():
        if name != "fails" and not (night.built and night.state == "success"):
            problem = (
                "the run failed" if night.state == "failed" else "`build` did not get its prices"
            )
            raise NotYet(
                seen=f"on the night when {NIGHTS[name]}, {problem}.",
                wanted="the report is built on that night, and its run succeeds.",
            )
        if not night.cleaned:
            raise NotYet(
                seen=f"on the night when {NIGHTS[name]}, `clean_up` did not do its work.",
                wanted="`clean_up` runs after `build`, whether that succeeds or fails.",
            )


def judge_pages(
    moment: str,
    nights: Mapping[str, Night],
    run_ids: Mapping[str, str],
    pages: Sequence[Page],
) -> None:
    if any(all(each not in page.summary for each in run_ids.values()) for page in pages):
        raise NotYet(
            seen="a page's summary did not contain the id of a run. See `lab.pager.pages()`.",
            wanted="each summary names its run.",
        )
    for name, night in nights.items():
        sent = [page.delivered for page in pages if run_ids[name] in page.summary]
        wanted = int(name in PAGED[moment])
        if sum(sent) == wanted:
            continue
        seen = f"on the night when {NIGHTS[name]}, "
        if any(sent):
            seen += f"{'1 page was' if sum(sent) == 1 else f'{sum(sent)} pages were'} delivered"
        else:
            seen += "no page was delivered"
        seen += f" within {moment}. The run's state was `{night.state}`."
        if sent and not any(sent):
            seen += " A page was sent, but another night had already used its `dedup_key`."
        raise NotYet(seen=seen, wanted=f"{'exactly one' if wanted else 'no'} page by that time.")


EXERCISES = [
    DagExercise(
        name="the_right_load",
        dag_id=REPORT,
        procedure=the_right_load,
        minutes=5,
        hints=(
            "Read the sensor's log in Airflow's UI. Which date does it look for, and which dates "
            "do the runs of `load_stock` have?",
            "The sensor subtracts `execution_delta` from its own logical date. How long is it from "
            "23:30 to 04:00? Import `timedelta` from `datetime`.",
            "`failed_states` must list each state that `load` can have after a failure. Which "
            "state does it have when `extract` fails? See section 1.",
        ),
        lesson="The delta is right only for these two schedules. In production, also set a "
        "`timeout`, for a load that never runs.",
    ),
    DagExercise(
        name="one_page",
        dag_id=MORNING,
        procedure=one_page,
        minutes=11,
        hints=(
            "Start with the night when `build` fails. The DAG's callback runs only if the run "
            "fails. In section 2, which DAG ran `clean_up` and also had a failed run? Declare "
            "`clean_up` in the same way.",
            "Only one mechanism in section 4 reported a run that stayed `queued`. Copy it with its "
            "imports and its callback, and give it to the DAG as `deadline=`. That callback finds "
            "the run's id in "
            '`context["dag_run"]["dag_run_id"]`.',
            "A failed run now pages twice. Give both pages the same `dedup_key`. The key must be "
            "different for each run, so use the run's id.",
        ),
        lesson="The callback reports a failure early, and the deadline reports a run that does not "
        "end. Neither can report a run that was never created.",
    ),
]
