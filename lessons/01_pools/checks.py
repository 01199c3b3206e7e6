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

# It can fill the whole pool, so a call made from outside the pool always breaks the limit.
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
    # The learner's DAG goes first, so that it shows all that it would take.
    return context.run_to_success([dag_id, RIVAL], {"skus": list(skus), "days": list(days)})


def _require_work_within_budget(
    record: Record, dag_id: str, skus: Sequence[str], other_paths: Sequence[str] = ()
) -> None:
    judging.require_work(record, dag_id, [*(f"/stock/{sku}" for sku in skus), *other_paths])
    judging.require_within(record, BUDGET)


def _require_full_use_alone(record: Record) -> None:
    """Finance's calls fill any room that the learner's DAG leaves, so look before they came."""
    joined = min(each.scheduled or record.read_at for each in record.tries if each.dag_id == RIVAL)
    own = [call for call in record.calls if call.dag_id != RIVAL]
    busy = sum(call.workers for call in own if call.start < joined)
    if any(call.start >= joined and 0 < call.workers <= BUDGET - busy for call in own):
        raise NotYet(
            seen=f"before finance's DAG started, yours used only {busy} of the {BUDGET} API "
            "workers, and a call that would have fitted had to wait.",
            wanted="no call waits while the API has room for it. Look for another limit on the "
            "DAG or a task, a dependency that is not needed, or too many `pool_slots`.",
        )


def _judge_use_of_pool(record: Record) -> str:
    judging.require_no_slack(record, BUDGET)
    judging.require_size(record, POOL, BUDGET)
    _require_full_use_alone(record)
    return (
        f"All {len(record.calls)} calls were made, yours and finance's. The API never had more "
        f"than {BUDGET} workers busy, and no call waited while it had room."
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
    tries = [each for each in record.tries if each.dag_id == "reorder"]
    callers = {call.task_id for call in record.calls if call.dag_id == "reorder"}

    def refuse(offenders: set[str], seen: str, wanted: str) -> None:
        if offenders:
            names = ", ".join(f"`{name}`" for name in sorted(offenders))
            raise NotYet(seen=f"{seen}: {names}.", wanted=wanted)

    refuse(
        {"products", "fetch_stock", "estimate_demand", "write_order"}
        - {each.task_id for each in tries if each.state == "success"},
        "task ids of the inherited DAG that did not run",
        "all of its work is still done, under the same task ids. A task group changes the ids, "
        "unless it has `prefix_group_id=False`.",
    )
    refuse(
        {each.task_id for each in tries if each.pool == "default_pool"},
        "tasks that ran in `default_pool`",
        "every task names its pool.",
    )
    refuse(
        {each.task_id for each in tries if each.pool == POOL} - callers,
        f"tasks that held a slot of `{POOL}` and never called the API",
        "the API's slots go to the API's callers.",
    )
    refuse(
        {each.pool for each in tries if not POOL_NAME.fullmatch(each.pool)},
        "pools whose names are off the scheme",
        "`<resource>_<instance>_<class>`, in lower case.",
    )
    return _judge_use_of_pool(record) + " Every task named a pool that suits it."


EXERCISES = [
    DagExercise(
        name="protect_the_api",
        dag_id="restock",
        procedure=protect_the_api,
        starter_pools={POOL: 32},
        hints=(
            "`max_active_tasks` counts this run's tasks. It knows nothing of finance's DAG, nor "
            "that an export is heavier than a lookup. What do both DAGs have in common?",
            f"Let one slot of `{POOL}` stand for one worker, as finance's DAG does. "
            "How large is the pool then, and how many slots does each kind of call take?",
            f'Size the pool to 8. Give both tasks that call the API `pool="{POOL}"`, and give '
            "`export_day` `pool_slots=2`.",
        ),
        lesson="The pool's size says what the API can take, and each task's `pool_slots` says "
        "what it uses. Neither DAG has to know that the other exists.",
    ),
    DagExercise(
        name="stuck_stocktake",
        dag_id="stocktake",
        procedure=stuck_stocktake,
        starter_pools={POOL: 8, "api_inventory_share": None},
        hints=(
            "Open the Details tab of each `scheduled` task in the UI, or read `lab.why(run)`. "
            "There are two causes, and a third task only waits for those two.",
            "You could fix either by creating or growing a pool. Then what is the most that all "
            "the pools together would let through to the API?",
            f"Leave the pools alone. Correct the name in `look_up` to `{POOL}`, and let "
            "`recount` ask for the 8 slots that match its 8 workers.",
        ),
        lesson="Both stalls could be ended from the Pools page, by creating the misspelt pool and "
        "by growing the real one. Both of those fixes would have raised the API's limit, unseen. "
        "Mind that a pool saves no room for a large task: under a steady stream of lookups, the "
        "recount might never find all 8 slots free.",
    ),
    DagExercise(
        name="name_every_pool",
        dag_id="reorder",
        procedure=name_every_pool,
        starter_pools={POOL: 8},
        hints=(
            "Run the DAG and look at `run.tries` and `run.calls`. Which tasks call the API, and "
            "which pool is each task in?",
            "Three tasks use nothing but a worker. They need a pool too, but not the API's. "
            "Create one with `lab.pools.set`, named in three parts.",
            'Create `compute_workers_light`, and set `default_args={"pool": '
            f'"compute_workers_light"}}` on the DAG. Give `fetch_stock` `pool="{POOL}"`.',
        ),
        lesson="Now a task in `default_pool` can only mean that someone forgot, which one query "
        "finds. Mind that `default_args` would put a new caller of the API in the compute pool.",
    ),
]
