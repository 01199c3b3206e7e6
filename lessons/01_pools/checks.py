"""Lab 01's exercises. In each, another team's DAG uses the API at the same time."""

import re
from collections.abc import Sequence

from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record

BUDGET = 8
POOL = "api_inventory_shared"
POOL_NAME = re.compile(r"[a-z0-9]+(_[a-z0-9]+){2,}")

# This DAG can fill the whole pool, so any call from outside the pool exceeds the limit.
RIVAL = "finance_exports"
RIVAL_SOURCE = f'''
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def {RIVAL}():
    @task(pool="{POOL}", pool_slots=2)
    def export_day(day):
        HttpHook("GET", "inventory_api").run(f"/exports/{{day}}")

    export_day.expand(day=["2019-12-28", "2019-12-29", "2019-12-30", "2019-12-31"])


{RIVAL}()
'''


def _run_beside_rival(
    context: CheckContext, dag_id: str, skus: Sequence[str], days: Sequence[str] = ()
) -> Record:
    context.save_rival(RIVAL, RIVAL_SOURCE)
    # The learner's DAG starts first, so that the record shows how much it takes when it is alone.
    return context.run_to_success([dag_id, RIVAL], {"skus": list(skus), "days": list(days)})


def _require_work_within_budget(
    record: Record, dag_id: str, skus: Sequence[str], other_paths: Sequence[str] = ()
) -> None:
    judging.require_work(record, dag_id, [*(f"/stock/{sku}" for sku in skus), *other_paths])
    judging.require_within(record, BUDGET)


def _require_full_use_alone(record: Record) -> None:
    """Finance's calls use any capacity that is left, so judge the time before they began."""
    joined = min(each.scheduled or record.read_at for each in record.tries if each.dag_id == RIVAL)
    own = [call for call in record.calls if call.dag_id != RIVAL]
    busy = sum(call.workers for call in own if call.start < joined)
    if any(call.start >= joined and 0 < call.workers <= BUDGET - busy for call in own):
        raise NotYet(
            seen=f"before finance's DAG started, yours used only {busy} of the {BUDGET} API "
            "workers. One of your calls had to wait, although the API had capacity for it.",
            wanted="no call waits while the API has capacity for it. Look for another limit on the "
            "DAG or on a task, a dependency that is not needed, or too many `pool_slots`.",
        )


def _judge_use_of_pool(record: Record) -> str:
    judging.require_no_slack(record, BUDGET)
    judging.require_size(record, POOL, BUDGET)
    _require_full_use_alone(record)
    return (
        f"All {len(record.calls)} calls were made, including finance's. At most {BUDGET} API "
        "workers were busy, and no call waited while the API had capacity for it."
    )


def protect_the_api(context: CheckContext) -> str:
    skus = shop_data.skus(context.random, 4)
    days = shop_data.days(context.random, 4)
    record = _run_beside_rival(context, "restock", skus, days)
    return judge_protect_the_api(record, skus, days)


def judge_protect_the_api(record: Record, skus: Sequence[str], days: Sequence[str]) -> str:
    _require_work_within_budget(record, "restock", skus, [f"/exports/{day}" for day in days])
    return _judge_use_of_pool(record)


def stuck_stocktake(context: CheckContext) -> str:
    skus = shop_data.skus(context.random, 6)
    record = _run_beside_rival(context, "stocktake", skus)
    return judge_stuck_stocktake(record, skus)


def judge_stuck_stocktake(record: Record, skus: Sequence[str]) -> str:
    _require_work_within_budget(record, "stocktake", skus, ["/recount"])
    return _judge_use_of_pool(record)


def name_every_pool(context: CheckContext) -> str:
    skus = shop_data.skus(context.random, 6)
    record = _run_beside_rival(context, "reorder", skus)
    return judge_name_every_pool(record, skus)


def judge_name_every_pool(record: Record, skus: Sequence[str]) -> str:
    _require_work_within_budget(record, "reorder", skus)
    _refuse(
        {"products", "fetch_stock", "estimate_demand", "write_order"}
        - {t.task_id for t in record.tries if t.dag_id == "reorder" and t.state == "success"},
        "these tasks of the starter did not run",
        "every task still runs, with the same task id. A task group changes the ids, unless it "
        "has `prefix_group_id=False`.",
    )
    _require_named_pools(record, "reorder")
    return _judge_use_of_pool(record) + " Every task named a suitable pool."


def _refuse(offenders: set[str], seen: str, wanted: str) -> None:
    if offenders:
        names = ", ".join(f"`{name}`" for name in sorted(offenders))
        raise NotYet(seen=f"{seen}: {names}.", wanted=wanted)


def _require_named_pools(record: Record, dag_id: str) -> None:
    tries = [each for each in record.tries if each.dag_id == dag_id]
    callers = {call.task_id for call in record.calls if call.dag_id == dag_id}
    _refuse(
        {each.task_id for each in tries if each.pool == "default_pool"},
        "these tasks ran in `default_pool`",
        "every task names its pool.",
    )
    _refuse(
        {each.task_id for each in tries if each.pool == POOL} - callers,
        f"these tasks held a slot of `{POOL}` and never called the API",
        "only tasks that call the API take its slots.",
    )
    _refuse(
        {each.pool for each in tries if not POOL_NAME.fullmatch(each.pool)},
        "these pool names do not follow the convention",
        "`<resource>_<instance>_<class>`, in lower case.",
    )


def pool_from_scratch(context: CheckContext) -> str:
    # Together these calls fill the pool exactly.
    skus = shop_data.skus(context.random, 2)
    days = shop_data.days(context.random, 3)
    record = _run_beside_rival(context, "stock_audit", skus, days)
    return judge_pool_from_scratch(record, skus, days)


def judge_pool_from_scratch(record: Record, skus: Sequence[str], days: Sequence[str]) -> str:
    paths = [*(f"/stock/{sku}" for sku in skus), *(f"/exports/{day}" for day in days), "/recount"]
    judging.require_work(record, "stock_audit", paths)
    _require_recount_alone_and_last(record)
    judging.require_within(record, BUDGET)
    _require_named_pools(record, "stock_audit")
    return _judge_use_of_pool(record) + " The recount came last, and every task named a pool."


def _require_recount_alone_and_last(record: Record) -> None:
    """The recount can run alone, or last, by luck. Its row in Airflow shows whether it had to."""
    own = [call for call in record.calls if call.dag_id == "stock_audit" and call.status == 200]
    [recount] = [call for call in own if call.path == "/recount"]
    task = next(each for each in record.tries if each.identity == recount.identity)
    if (held := task.pool_slots if task.pool == POOL else 0) < recount.workers:
        raise NotYet(
            seen=f"the recount kept {recount.workers} API workers busy, but `{task.task_id}` held "
            f"{held} of the slots of `{POOL}`. So another DAG could call the API at the same time.",
            wanted="each task holds one slot for each API worker that it keeps busy.",
        )
    for call in own:
        ready = recount.start if call.identity == recount.identity else task.scheduled
        if call is not recount and (call.end or record.read_at) > (ready or recount.start):
            raise NotYet(
                seen=f"`{task.task_id}` was ready to send the recount before all your lookups and "
                "exports had ended.",
                wanted="the recount waits for all of them. Use a dependency for that.",
            )


EXERCISES = [
    DagExercise(
        name="protect_the_api",
        dag_id="restock",
        procedure=protect_the_api,
        starter_pools={POOL: 32},
        minutes=7,
        hints=(
            "`max_active_tasks` counts the tasks of one run. It does not count finance's tasks, "
            "and it counts an export and a lookup equally. Which limit can both DAGs share?",
            f"Let one slot of `{POOL}` stand for one API worker, as finance's DAG does. "
            "How large must the pool be, and how many slots does each kind of call take?",
            f'Give the pool 8 slots. Give both tasks that call the API `pool="{POOL}"`, and give '
            "`export_day` `pool_slots=2`.",
        ),
        lesson="The pool's size is the API's limit, and each task's `pool_slots` is what that task "
        "uses. Neither DAG needs to know about the other.",
    ),
    DagExercise(
        name="stuck_stocktake",
        dag_id="stocktake",
        procedure=stuck_stocktake,
        starter_pools={POOL: 8, "api_inventory_share": None},
        minutes=8,
        hints=(
            "Open the Details tab of each `scheduled` task in the UI, or read `lab.why(run)`. "
            "Two tasks are blocked, each for its own reason. A third task waits for them.",
            "You could unblock each task by creating or enlarging a pool. How many API workers "
            "would all the pools together then allow?",
            f"Do not change the pools. In `look_up`, correct the pool's name to `{POOL}`. Give "
            "`recount` 8 slots, because it keeps 8 API workers busy.",
        ),
        lesson="You could also unblock the tasks on the Pools page, by creating the misspelt pool "
        "and enlarging the real one. Each of those changes would allow too much load on the API, "
        "with no warning. Note that a pool does not reserve slots for a large task. If lookups "
        "keep arriving, the recount may never find 8 free slots. This is called starvation.",
    ),
    DagExercise(
        name="name_every_pool",
        dag_id="reorder",
        procedure=name_every_pool,
        starter_pools={POOL: 8},
        minutes=7,
        hints=(
            "Run the DAG, and read `run.tries` and `run.calls`. Which tasks call the API, and "
            "which pool is each task in?",
            "Three tasks use only a worker process. They need a pool too, but not the API's pool. "
            "Create one with `lab.pools.set`, and give it a name with three parts.",
            'Create `compute_workers_light`, and set `default_args={"pool": '
            f'"compute_workers_light"}}` on the DAG. Give `fetch_stock` `pool="{POOL}"`.',
        ),
        lesson="A task in `default_pool` is now always a mistake, and one query finds it. Be "
        "careful with `default_args`: it would also put a new task that calls the API in the "
        "compute pool.",
    ),
    DagExercise(
        name="pool_from_scratch",
        dag_id="stock_audit",
        procedure=pool_from_scratch,
        minutes=14,
        hints=(
            "Each call needs its own task instance, so map one task over the products and another "
            "over the days. `params` exists only at run time, so a task must return each list. "
            "`restock`, in exercise 1, shows how.",
            f"Three tasks call the API. Each names `{POOL}`, and takes one slot for each API "
            "worker that its call keeps busy. The task that returns a list needs another pool.",
            "Use `pool_slots` of 1, 2 and 8, and create `compute_workers_light` for the lists. "
            "End with `[look_up.expand(…), export_day.expand(…)] >> recount()`.",
        ),
        lesson="Use dependencies for order, and pools for concurrency. A dependency orders only "
        "your own tasks. The pool also keeps other DAGs away from the API during the recount.",
    ),
]
