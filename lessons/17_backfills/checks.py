"""Lab 17's exercises. Each check deletes its DAG first, so that no earlier run is in its way."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import httpx

from labkit._course.checking import judging, warehouse_judging
from labkit._course.checking.check_context import TIMEOUT_SECONDS, CheckContext
from labkit._course.checking.warehouse_judging import ETL_POOL
from labkit._course.exercise import DagExercise, TextExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record
from labkit._notebook.run import experiment_of

LOAD, SLOTS = "load_payments", 3
RELOADED, OTHER_DAY, TONIGHT = [f"2026-03-0{n}" for n in range(1, 7)], "2026-03-07", "2026-03-31"
TONIGHT_BY, RELOAD_BY = 15, 35
_OLD_LOAD = f"""
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

with DAG("load_with_the_bug"):

    @task
    def load():
        PostgresHook("analytics").run(
            "INSERT INTO loaded_payments SELECT id, paid_at, cents / 100 FROM payments"
            " WHERE paid_at::date BETWEEN '{RELOADED[0]}' AND '{OTHER_DAY}'"
        )

    load()
"""
_DAYS = """
    SELECT payments.paid_at::date::text, count(*), count(DISTINCT id),
           count(*) FILTER (WHERE loaded.cents = payments.cents)
    FROM loaded_payments loaded JOIN payments USING (id) GROUP BY 1"""

CHAIN, CHAIN_DAYS, MAX_REQUESTS = "sales_to_date", [f"2026-03-0{n}" for n in range(1, 5)], 8
# Each try adds a row, so a wrong total can be seen after it has been corrected.
_CHAIN = f'''
from datetime import datetime

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task

ADD_DAY = """
    INSERT INTO day_totals
    SELECT %(day)s, sum(amount) + coalesce(
        (SELECT max(revenue) FROM day_totals WHERE day = %(day)s::date - 1), 0)
    FROM sales WHERE day = %(day)s"""


@dag(
    schedule="@daily",
    start_date=datetime(2026, 3, 1),
    end_date=datetime(2026, 3, 4),
    catchup=True,
    max_active_runs=1,
)
def {CHAIN}():
    @task(depends_on_past=True)
    def add_day(ds=None, run_id=None, ti=None):
        if run_id.startswith("scheduled__2026-03-02") and ti.try_number == 1:
            raise RuntimeError("The sales file is late.")
        PostgresHook("analytics").run(ADD_DAY, parameters={{"day": ds}})

    add_day()


{CHAIN}()
'''
_TOTALS = """
    SELECT day::text, revenue = (SELECT sum(amount) FROM sales WHERE sales.day <= day_totals.day)
    FROM day_totals"""
_RUN_STATES = """
    SELECT logical_date::date::text, state FROM dag_run
    WHERE dag_id = %s AND logical_date IS NOT NULL ORDER BY logical_date"""


@dataclass(frozen=True)
class Rows:
    """What `loaded_payments` holds for one day."""

    count: int = 0
    payments: int = 0
    right_amounts: int = 0


CORRECT, WITH_THE_BUG = Rows(24, 24, 24), Rows(24, 24, 0)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    body: Any = None


def safe_reload(context: CheckContext) -> str:
    lab, options = context.lab, reload_options(context.dag_files.sources[LOAD])
    lab.pools.set(ETL_POOL, SLOTS)
    context.dag_files.start_again(LOAD)
    context.start_afresh()
    _create_old_runs(context)
    days = {"dag_id": LOAD, "from_date": RELOADED[0], "to_date": RELOADED[-1]}
    planned = _accepted(lab.rest("POST", "/backfills/dry_run", json=options | days), "`RELOAD`")
    require_all_days(planned["total_entries"])

    # This run also sets the warehouse's clock to 0, and leaves the gate holding.
    old_load = context.launch([(context.save_rival("load_with_the_bug", _OLD_LOAD), {})])
    old_load.settle(context.deadline())
    judging.require_success(old_load.record())
    _accepted(lab.rest("POST", "/backfills", json=options | days), "`RELOAD`")
    runs = experiment_of(lab.attach(LOAD))
    runs.settle(context.deadline())
    _create_run(context, TONIGHT)
    record = context.finish(runs)
    rows = {day: Rows(*counts) for day, *counts in context.rows(_DAYS, database="analytics")}
    return judge_safe_reload(record, rows)


def reload_options(source: str) -> dict[str, Any]:
    """The request that the learner wants sent. Airflow decides whether it is valid."""
    values = [
        node.value
        for node in ast.parse(source).body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "RELOAD"
    ]
    try:
        return dict(json.loads(json.dumps(ast.literal_eval(values[-1]), allow_nan=False)))
    except (IndexError, TypeError, ValueError):
        raise NotYet(
            seen="the check cannot read `RELOAD`.",
            wanted="a line `RELOAD = {…}` in the DAG's cell, with plain strings and numbers.",
        ) from None


def _create_old_runs(context: CheckContext) -> None:
    """Marked as successful while the DAG is paused, which is quicker than running them."""
    if context.rows("SELECT 1 FROM dag WHERE dag_id = %s AND next_dagrun IS NOT NULL", [LOAD]):
        context.lab.rest("PATCH", f"/dags/{LOAD}", json={"is_paused": True})
        raise NotYet(
            seen="the DAG's schedule starts runs of its own, so the check has paused it.",
            wanted="the starter's `schedule`, `start_date` and `end_date`, with no `catchup`.",
        )
    context.lab.rest("PATCH", f"/dags/{LOAD}", json={"is_paused": True})
    for day in RELOADED:
        path = f"/dags/{LOAD}/dagRuns/{_create_run(context, day)}"
        context.lab.rest("PATCH", path, json={"state": "success"}).raise_for_status()
    context.lab.rest("PATCH", f"/dags/{LOAD}", json={"is_paused": False})


def _create_run(context: CheckContext, day: str) -> str:
    body = {"logical_date": f"{day}T00:00Z", "dag_run_id": f"night_{day}"}
    response = context.lab.rest("POST", f"/dags/{LOAD}/dagRuns", json=body)
    return str(_accepted(response, f"the run for {_named([day])}")["dag_run_id"])


def _accepted(response: httpx.Response, what: str) -> Any:
    if response.is_success:
        return response.json() if response.content else None
    is_json = "json" in response.headers.get("content-type", "")
    answer = response.json() if is_json else {}
    detail = answer.get("detail") or answer.get("error") or response.reason_phrase
    if isinstance(detail, list):
        detail = "; ".join(f"`{each['loc'][-1]}`: {each['msg']}" for each in detail)
    raise NotYet(
        seen=f"Airflow refused {what}, with status {response.status_code}: {detail}",
        wanted="a request that Airflow accepts.",
    )


def require_all_days(planned: int) -> None:
    if planned < len(RELOADED):
        raise NotYet(
            seen=f"the backfill would run {planned} of the {len(RELOADED)} days. Each day already "
            "has a successful run.",
            wanted="it runs all of them again.",
        )


def judge_safe_reload(record: Record, rows: Mapping[str, Rows]) -> str:
    if record.state != "success":
        raise NotYet(
            seen=f"a run of `{LOAD}` failed. Read its task's log in Airflow's UI.",
            wanted="every task succeeds.",
        )
    _require_right_rows(rows)
    merges = [each for each in record.warehouse.queries if each.kind == "heavy"]
    ends = {
        day: [each.ended or 0 for each in merges if day in each.statement]
        for day in [*RELOADED, TONIGHT]
    }
    if wrong := [day for day, minutes in ends.items() if len(minutes) != 1]:
        raise NotYet(
            seen=f"the warehouse did not get exactly one merge for {_named(wrong)}.",
            wanted="each run sends the starter's `MERGE`, with its day.",
        )
    if warehouse_judging.pools_of(record, "heavy") != {ETL_POOL}:
        raise NotYet(
            seen=f"some merges ran outside `{ETL_POOL}`.",
            wanted="every merge uses that pool, which protects the warehouse.",
        )
    judging.require_exact(record)
    [tonight], last = ends[TONIGHT], max(ends[day][0] for day in RELOADED)
    if tonight > TONIGHT_BY:
        raise NotYet(
            seen=f"the rows are right, but tonight's merge ended at minute {tonight:g}.",
            wanted=f"it ends within {TONIGHT_BY} minutes, so it cannot wait for a slot.",
        )
    if last > RELOAD_BY:
        raise NotYet(
            seen=f"tonight's run was on time, but the backfill ended at minute {last:g}.",
            wanted=f"its last merge ends within {RELOAD_BY} minutes.",
        )
    return (
        f"Each payment is loaded once. Tonight's merge ended at minute {tonight:g}, and the "
        f"backfill at minute {last:g}."
    )


def _require_right_rows(rows: Mapping[str, Rows]) -> None:
    loaded = {day: rows.get(day, Rows()) for day in [*RELOADED, TONIGHT]}
    others = {day: each for day, each in rows.items() if day not in loaded}
    if others != {OTHER_DAY: WITH_THE_BUG}:
        raise NotYet(
            seen="the runs changed the rows of days that are not in the backfill.",
            wanted="each run changes only the rows of its own day.",
        )
    problems = {
        "are loaded more than once": [d for d, r in loaded.items() if r.count > r.payments],
        "are missing": [d for d, r in loaded.items() if r.payments < CORRECT.payments],
        "have wrong amounts": [d for d, r in loaded.items() if r != CORRECT],
    }
    for problem, days in problems.items():
        if days:
            raise NotYet(
                seen=f"payments of {_named(days)} {problem}.",
                wanted="each payment exactly once, with the amount that it has in `payments`.",
            )


def restart_the_days(context: CheckContext, text: str) -> str:
    lab, requests = context.lab, requests_in(text)
    context.dag_files.delete(CHAIN)
    context.start_afresh()
    lab.dag(CHAIN, _CHAIN)
    runs = lab.attach(CHAIN)
    runs.wait(timeout=TIMEOUT_SECONDS)
    for number, request in enumerate(requests, start=1):
        response = lab.rest(request.method, request.path, json=request.body)
        _accepted(response, f"request {number}")
        if not context.rows(_RUN_STATES, [CHAIN]):
            break
        if request.method != "POST":
            # If a user ends a run, Airflow creates the next only after it has parsed the file
            # again. By default that is within 30 s, but the course's stack parses only edits.
            context.dag_files.save_again(CHAIN)
        runs.wait(timeout=TIMEOUT_SECONDS)
    states = dict(context.rows(_RUN_STATES, [CHAIN]))
    return judge_restart_the_days(states, context.rows(_TOTALS, database="analytics"))


def requests_in(text: str) -> list[Request]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("#")]
    wanted = (
        f"1 to {MAX_REQUESTS} requests, each on one line: POST, PUT, PATCH or DELETE, a path that "
        f"begins with `/backfills` or `/dags/{CHAIN}`, and a JSON body if it needs one."
    )
    if not 0 < len(lines) <= MAX_REQUESTS:
        raise NotYet(seen=f"{len(lines)} lines.", wanted=wanted)
    form = rf"(POST|PUT|PATCH|DELETE)\s+(?:/api/v2)?(/(?:backfills|dags/{CHAIN})\b[!-z]*)\s*(.*)"
    requests = []
    for number, line in enumerate(lines, start=1):
        if not (found := re.fullmatch(form, line)):
            raise NotYet(seen=f"the check cannot read request {number}.", wanted=wanted)
        try:
            requests.append(Request(found[1], found[2], json.loads(found[3] or "null")))
        except ValueError:
            raise NotYet(
                seen=f"the body of request {number} is not JSON.",
                wanted="JSON, which has double quotes, and `true` and `false` in lower case.",
            ) from None
    return requests


def judge_restart_the_days(states: Mapping[str, str], totals: Sequence[tuple[Any, ...]]) -> str:
    """`totals` has the day of each total that was ever written, and whether it was right."""
    if wrong := sorted({day for day, is_right in totals if not is_right}):
        raise NotYet(
            seen=f"a wrong total was written for {_named(wrong)}, because the total of an "
            "earlier day was missing.",
            wanted="each day's task runs only after the task of the day before has really run. "
            "`depends_on_past` also accepts a task that was skipped or marked as successful.",
        )
    if unfinished := [day for day in CHAIN_DAYS if states.get(day) != "success"]:
        facts = [
            f"{_named([day])} " + (f"is `{states[day]}`" if day in states else "has no run")
            for day in unfinished
        ]
        raise NotYet(
            seen=f"nothing more happens, and {', '.join(facts)}.",
            wanted=f"the runs of all {len(CHAIN_DAYS)} days succeed.",
        )
    if missing := sorted(set(CHAIN_DAYS) - {day for day, _ in totals}):
        raise NotYet(
            seen=f"every run is successful, but there is no total for {_named(missing)}.",
            wanted="each day's task really runs.",
        )
    return f"All {len(CHAIN_DAYS)} days succeeded, and every total was right."


def _named(days: Sequence[str]) -> str:
    return f"{', '.join(str(int(day[-2:])) for day in days)} March"


EXERCISES = [
    DagExercise(
        name="safe_reload",
        dag_id=LOAD,
        procedure=safe_reload,
        minutes=8,
        hints=(
            "There are three things to change: which days the backfill runs (section 3), what the "
            "task does with the day's old rows, and how many slots the backfill can take.",
            "Before the `INSERT`, delete that day's rows from `loaded_payments`. "
            "`PostgresHook.run` takes a list of statements.",
            "Tonight's merge needs a free slot when it arrives. Each run of the backfill takes one "
            'of the 3 slots. Use `{"reprocess_behavior": "completed", "max_active_runs": 2}`.',
        ),
        lesson="Airflow does not undo old rows, and it keeps no pool slot for tonight's run. So "
        "make the task idempotent, and keep the backfill smaller than the pool.",
    ),
    TextExercise(
        name="restart_the_days",
        procedure=restart_the_days,
        minutes=6,
        hints=(
            "The DAG allows one running run, and that is the run for 3 March. So a cleared run "
            "cannot start. Which runs does the DAG's `max_active_runs` not count? See section 1.",
            "Create a backfill that includes 2 March. Section 3 shows the request, and the option "
            "that includes a failed day.",
            'Send `POST /backfills {"dag_id": "sales_to_date", "from_date": "2026-03-02", '
            '"to_date": "2026-03-02", "reprocess_behavior": "failed"}`.',
        ),
        lesson="The failed day must really run before the later days. A backfill can run it while "
        "the DAG is at its own limit. Start that backfill at the failed day, because Airflow does "
        "not check `depends_on_past` for a backfill's first day.",
    ),
]
