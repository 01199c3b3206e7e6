"""Lab 07's exercises. Each is judged on the resources' logs and on which tasks held a slot."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from labkit._course.checking import judging, sensor_judging, sensor_runs, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record, Stint, Try
from labkit._resources.calls import Call
from labkit._resources.inventory import load

SUPPLIER_POOL, EXPORT_POOL = "api_supplier_shared", "api_inventory_exports"
SESSIONS, EXPORTS = 2, 3
EARLIEST, LATEST = 6, 20
FEED_EARLIEST, FEED_LATEST = 4, 15
PATIENCE_SECONDS = 45

_POOL = "SELECT slots, include_deferred FROM slot_pool WHERE pool = %s"
_POOLS_THAT_COUNT_DEFERRED = "SELECT pool FROM slot_pool WHERE include_deferred"

# The sensor takes one slot, so the upload runs only if none of the learner's sensors keeps one.
_UPLOADER = f"""
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG, task

with DAG("uploader", params={{"files": []}}, default_args={{"pool": "{SUPPLIER_POOL}"}}):
    HttpSensor(
        task_id="wait_for_receipt",
        http_conn_id="supplier",
        endpoint="/files/receipt",
        poke_interval=1,
        priority_weight=20,
    )

    @task(priority_weight=10)
    def upload(params):
        for name in [*params["files"], "receipt"]:
            HttpHook("PUT", "supplier").run(f"/files/{{name}}")

    upload()
"""

_OTHER_EXPORT = """
from airflow.providers.http.operators.http import HttpOperator
from airflow.sdk import DAG

with DAG("audit_export"):
    HttpOperator(
        task_id="export",
        http_conn_id="inventory_api",
        method="GET",
        endpoint="/exports/2026-03-01",
        deferrable=True,
        pool={pool!r},
        pool_slots={pool_slots},
    )
"""


def _sleepers(record: Record) -> list[Stint]:
    """The stints in which one process did not find a file, and then asked for it again."""
    start = attrgetter("start")
    by_try: dict[tuple[object, ...], list[Call]] = defaultdict(list)
    for poke in sorted(record.pokes, key=start):
        if poke.service != "triggerer":
            by_try[poke.identity].append(poke)

    def pokes_during(stint: Stint) -> list[Call]:
        pokes = by_try[stint.identity]
        first = bisect_left(pokes, stint.start, key=start)
        return pokes[first : bisect_right(pokes, stint.end, key=start)]

    return [stint for stint in record.stints if _asked_again(pokes_during(stint))]


def _asked_again(pokes: Iterable[Call]) -> bool:
    refused = set()
    for poke in pokes:
        if poke.file in refused:
            return True
        if poke.status != 200:
            refused.add(poke.file)
    return False


def _require_no_sleepers(record: Record) -> None:
    if sleepers := _sleepers(record):
        raise NotYet(
            seen=f"`{sleepers[0].task_id}` kept its worker process and its slot between two pokes.",
            wanted="a sensor releases both while it waits.",
        )


def _require_supplier_pool(record: Record, file: str) -> None:
    if sensor_judging.sensor_of(record, file).pool != SUPPLIER_POOL:
        raise NotYet(
            seen=f"a sensor called the supplier from outside `{SUPPLIER_POOL}`.",
            wanted="every task that calls the supplier is in its pool.",
        )


def _upload_waits(record: Record) -> bool:
    return any(
        (each.dag_id, each.task_id, each.state) == ("uploader", "upload", "scheduled")
        for each in record.tries
    )


def _slot_keepers(record: Record, *, include_deferred: bool) -> list[Try]:
    """The sensors that hold a slot of the supplier's pool while they wait."""
    asleep = {stint.identity for stint in _sleepers(record)}
    return [
        each
        for each in record.tries
        if each.pool == SUPPLIER_POOL
        and (
            (each.state == "running" and each.identity in asleep)
            or (each.state == "deferred" and include_deferred)
        )
    ]


def break_the_deadlock(context: CheckContext) -> str:
    files = shop_data.files(context.random, 3)
    [(slots, include_deferred)] = context.rows(_POOL, [SUPPLIER_POOL]) or [(None, False)]
    judge_supplier_pool(slots)
    context.lab.supplier.configure()
    uploader = context.save_rival("uploader", _UPLOADER)
    record = context.run_until(
        [(dag_id, {"files": files}) for dag_id in ("morning_import", uploader)],
        lambda so_far: is_stuck(so_far, include_deferred=include_deferred),
    )
    return judge_break_the_deadlock(record, files, include_deferred=include_deferred)


def judge_supplier_pool(slots: int | None) -> None:
    """The check's own DAG needs both slots. None means that there is no such pool."""
    if slots != SESSIONS:
        found = "does not exist" if slots is None else f"has the size {slots}"
        raise NotYet(
            seen=f"`{SUPPLIER_POOL}` {found}.",
            wanted=f"it keeps its {SESSIONS} slots, one for each session that the supplier allows.",
        )


def is_stuck(record: Record, *, include_deferred: bool) -> bool:
    """Whether it is useless to wait any longer for the runs."""
    keepers = _slot_keepers(record, include_deferred=include_deferred)
    blocked = _upload_waits(record) and sum(each.pool_slots for each in keepers) >= SESSIONS
    return blocked or record.read_at > record.began + PATIENCE_SECONDS


def judge_break_the_deadlock(
    record: Record, files: Sequence[str], *, include_deferred: bool
) -> str:
    if _upload_waits(record):
        keepers = _slot_keepers(record, include_deferred=include_deferred)
        causes = {
            f" `{each.dag_id}.{each.task_id}` kept a slot while it was `{each.state}`."
            for each in keepers
            if each.dag_id != "uploader"
        }
        raise NotYet(
            seen=f"`uploader.upload` could not get a slot in `{SUPPLIER_POOL}`."
            + "".join(sorted(causes)),
            wanted="the files are uploaded while the sensors wait for them.",
        )
    for file in files:
        sensor_judging.require_found(record, file)
        _require_supplier_pool(record, file)
    if not record.finished:
        raise NotYet(
            seen=f"the files were found, but the runs had not ended after {PATIENCE_SECONDS} s.",
            wanted="every task runs to the end.",
        )
    judging.require_success(record)
    return "The sensors released their slots, the upload ran, and all 3 files were found."


def optional_file(context: CheckContext) -> str:
    late, lost = shop_data.files(context.random, 2)
    context.lab.supplier.configure(arrivals={late: 4})
    record = sensor_runs.run_each(context, "price_changes", [late, lost], deadline=LATEST)
    return judge_optional_file(record, late, lost)


def judge_optional_file(record: Record, late: str, lost: str) -> str:
    sensor_judging.require_not_deferred(record)
    sensor_judging.require_found(record, late)
    sensor_judging.require_gave_up(record, lost, EARLIEST, LATEST, state="skipped")
    _require_no_sleepers(record)
    return (
        "One sensor found its file, and the other was skipped in time. "
        "Neither held a slot between pokes."
    )


def cap_the_exports(context: CheckContext) -> str:
    days, [manifest] = shop_data.days(context.random, 6), shop_data.files(context.random, 1)
    context.lab.supplier.configure()
    record = context.run_to_success(["month_exports"], {"days": days, "file": manifest})
    export = judge_exports_alone(record, days, manifest)
    source = _OTHER_EXPORT.format(pool=export.pool, pool_slots=export.pool_slots)
    other = context.save_rival("audit_export", source)
    conf = {"days": days[:EXPORTS], "file": manifest}
    record = context.run_to_the_end([("month_exports", conf), (other, {})])
    return judge_cap_the_exports(record, export.pool)


def judge_exports_alone(record: Record, days: Sequence[str], manifest: str) -> Try:
    """For the run with no rival. Returns one export's try, whose pool the rival will share."""
    exports = [call for call in record.calls if call.path.startswith("/exports/")]
    done = [call.path for call in exports if call.status == 200]
    judging.require_each_once(done, [f"/exports/{day}" for day in days], "exports")
    sensor_judging.require_found(record, manifest)
    if not all(call.service == "triggerer" for call in exports):
        raise NotYet(
            seen="an export held a worker process during its API call.",
            wanted="each export is deferred while the API works on it.",
        )
    judging.require_within(record, 2 * EXPORTS)
    judging.require_no_slack(record, 2 * EXPORTS)
    export = next(each for each in record.tries if each.identity == exports[0].identity)
    judging.require_size(record, export.pool, EXPORTS * export.pool_slots)
    return export


def judge_cap_the_exports(record: Record, pool: str) -> str:
    """For the run with a rival. A limit on the task cannot limit a second DAG, but a pool can."""
    judging.require_success(record)
    if (peak := load.peak_workers(record.calls) // 2) > EXPORTS:
        raise NotYet(
            seen=f"when `audit_export` also ran an export in `{pool}`, the API had {peak} at "
            "once. The pool did not count the deferred exports.",
            wanted=f"never more than {EXPORTS} exports, from all DAGs together.",
        )
    judging.require_exact(record)
    return "All 6 exports were deferred, and 3 ran at a time. Another DAG's export had to wait."


def wait_from_scratch(context: CheckContext) -> str:
    days, (file, optional) = shop_data.days(context.random, 4), shop_data.files(context.random, 2)
    [(slots, _)] = context.rows(_POOL, [SUPPLIER_POOL]) or [(None, False)]
    judge_supplier_pool(slots)
    context.lab.supplier.configure(arrivals={file: 2})
    record = context.run_until(
        [("daily_feed", {"file": file, "optional_file": optional, "days": days})],
        lambda so_far: feed_cannot_pass(so_far, optional),
    )
    counting = {pool for (pool,) in context.rows(_POOLS_THAT_COUNT_DEFERRED)}
    return judge_wait_from_scratch(record, file, optional, days, counting)


def feed_cannot_pass(record: Record, optional: str) -> bool:
    """Whether it is useless to wait any longer for the run."""
    return (
        _a_trigger_poked(record)
        or _is_overdue(record, optional)
        or record.read_at > record.began + PATIENCE_SECONDS
    )


def _a_trigger_poked(record: Record) -> bool:
    return any(poke.service == "triggerer" for poke in record.pokes)


def _is_overdue(record: Record, optional: str) -> bool:
    pokes = sensor_judging.pokes_for(record, optional)
    return (
        bool(pokes)
        and record.read_at > pokes[0].start + FEED_LATEST
        and sensor_judging.sensor_of(record, optional).state not in sensor_judging.ENDED
    )


def judge_wait_from_scratch(
    record: Record, file: str, optional: str, days: Sequence[str], counting: Collection[str]
) -> str:
    """`counting` has the pools with `include_deferred`."""
    if _a_trigger_poked(record):
        raise NotYet(
            seen="a sensor was deferred, so the triggerer sent its requests to the supplier.",
            wanted="every request to the supplier comes from a running task that holds a slot, "
            "and no sensor holds a slot between pokes.",
        )
    _require_no_sleepers(record)
    sensor_judging.require_gave_up(record, optional, FEED_EARLIEST, FEED_LATEST, state="skipped")
    for name in (file, optional):
        _require_supplier_pool(record, name)
    sensor_judging.require_found(record, file)
    found = next(poke for poke in sensor_judging.pokes_for(record, file) if poke.status == 200)
    if any(call.path.startswith("/exports/") and call.start < found.start for call in record.calls):
        raise NotYet(
            seen="an export started before the sensor had found `file`.",
            wanted="the exports start after that sensor has succeeded.",
        )
    if not record.finished:
        raise NotYet(
            seen=f"the file was found, but the run had not ended after {PATIENCE_SECONDS} s.",
            wanted="every task runs to the end. Check that each task's pool exists.",
        )
    judging.require_success(record)
    export = judge_exports_alone(record, days, file)
    if export.pool not in counting:
        raise NotYet(
            seen=f"this run stayed within the limit, but `{export.pool}` does not count deferred "
            "tasks.",
            wanted="a pool that also limits the deferred exports of other DAGs.",
        )
    return (
        "One file was found, and the sensor for the other was skipped in time. "
        f"All {len(days)} deferred exports ran, at most {EXPORTS} at a time."
    )


EXERCISES = [
    DagExercise(
        name="break_the_deadlock",
        dag_id="morning_import",
        procedure=break_the_deadlock,
        starter_pools={SUPPLIER_POOL: SESSIONS},
        minutes=7,
        hints=(
            "The sensors have `deferrable=True`. The run's `stints` list the states that they "
            "were in. Were they ever `deferred`?",
            "`HttpSensor` cannot send a function to the triggerer. So with a `response_check` it "
            "stays in poke mode, and gives no warning.",
            'To keep the `response_check`, replace `deferrable=True` with `mode="reschedule"`.',
        ),
        lesson="`HttpSensor` ignores `deferrable=True` when it has a `response_check`, and gives "
        "no warning. To know a sensor's real mode, look at the task's state.",
    ),
    DagExercise(
        name="optional_file",
        dag_id="price_changes",
        procedure=optional_file,
        minutes=5,
        hints=(
            "In reschedule mode, what does `execution_timeout` limit? See the table at the end "
            "of section 3.",
            "One argument limits the whole wait in every mode. Another argument changes the "
            "failure to a skip.",
            "Add `timeout=7` and `soft_fail=True`. Do not defer the sensor: its timeout would be "
            "noticed up to 15 seconds late, and could miss the deadline.",
        ),
        lesson="Keep the `execution_timeout` too, because it stops a poke that hangs.",
    ),
    DagExercise(
        name="cap_the_exports",
        dag_id="month_exports",
        procedure=cap_the_exports,
        starter_pools={EXPORT_POOL: EXPORTS},
        minutes=8,
        hints=(
            "The pool has the right size. Which tasks does it count?",
            "A pool with `include_deferred` counts all of its deferred tasks. Is every task in "
            "this pool an export?",
            "Set `include_deferred=True` on the pool, and move `wait_for_manifest` to "
            f"`{SUPPLIER_POOL}`.",
        ),
        lesson="`include_deferred` is a setting of the pool, not of the task. So deferred jobs "
        "and deferred sensors need separate pools.",
    ),
    DagExercise(
        name="wait_from_scratch",
        dag_id="daily_feed",
        procedure=wait_from_scratch,
        minutes=15,
        hints=(
            "You need two `HttpSensor` tasks, a task that returns the endpoints of the exports, "
            "and a mapped `HttpOperator`. Exercises 2 and 3 show how to read `params`.",
            "Which mode takes a slot for each poke, and releases it between pokes? Which pool "
            "setting limits exports that are deferred?",
            'Give both sensors `mode="reschedule"`, and the optional one `timeout=6` and '
            "`soft_fail=True`. Put the exports after the other sensor, with `deferrable=True` and "
            f'`method="GET"`. Give `{EXPORT_POOL}` 3 slots and `include_deferred=True`.',
        ),
        lesson="Choose the mode of each task from what its resource limits. The supplier limits "
        "sessions, and the inventory API limits running jobs.",
    ),
]
