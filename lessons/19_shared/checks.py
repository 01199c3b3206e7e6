"""Lab 19's exercises: a stable DAG, a trigger that does not block, and a small XCom."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from labkit._course.checking import judging
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise, TextExercise
from labkit._course.verdict import Inconclusive, NotYet
from labkit._evidence.record import Record
from labkit._polling import ticks

LOADS = ("load_orders", "load_refunds")
#: A call of the client takes 3 s, and the sensor pokes twice a second.
LONGEST_GAP = 2.8
#: After a gap of this length, the check stops waiting for the event loop.
STUCK_SECONDS = 15
WAIT_SECONDS = 60
MAX_XCOM_BYTES = 2000
HELD = "The check saw ExportTrigger hold the event loop."
#: A slow machine also delays pokes. So a thread in the triggerer looks at what the event loop runs.
#: It counts samples, not seconds, because a pause of the whole process adds no samples.
LOOP_SAMPLER = f"""
import sys, threading, time, traceback

def sample(thread_id):
    in_a_row = 0
    while frame := sys._current_frames().get(thread_id):
        stack = [(f.f_globals.get("__name__"), f.f_code) for f, _ in traceback.walk_stack(frame)]
        held = any(name == "export_trigger" and code.co_name != "<module>" for name, code in stack)
        in_a_row = in_a_row + 1 if held else 0
        if in_a_row == 20:
            print({HELD!r}, flush=True)
        time.sleep(0.05)

threading.Thread(target=sample, args=[threading.main_thread().ident], daemon=True).start()
"""


def stable_dag(context: CheckContext) -> str:
    query = "SELECT dag_hash FROM serialized_dag WHERE dag_id = 'batches' ORDER BY created_at DESC"
    hashes = [context.rows(query)[0][0]]
    # A value such as the current second can be the same in two quick parses.
    for elapsed in ticks(WAIT_SECONDS):
        context.dag_files.save_again("batches")
        hashes.append(context.rows(query)[0][0])
        if len(set(hashes)) > 1 or elapsed > 1:
            break
    warnings = context.rows("SELECT message FROM dag_warning WHERE dag_id = 'batches'")
    judge_parses(hashes, warned=bool(warnings))
    record = context.run_to_success(["batches", "batches"], {})
    run_ids = {each.run_id for each in record.tries}
    return judge_batch_ids([_results(context, "batches", run_id) for run_id in run_ids])


def _results(context: CheckContext, dag_id: str, run_id: str) -> dict[str, object]:
    query = """SELECT task_id, value FROM xcom
               WHERE dag_id = %s AND run_id = %s AND key = 'return_value'"""
    return dict(context.rows(query, [dag_id, run_id]))


def judge_parses(hashes: Sequence[str], *, warned: bool) -> None:
    if len(set(hashes)) > 1:
        raise NotYet(
            seen="Airflow parsed the same file again, and stored a different DAG.",
            wanted="every argument of the DAG and of its tasks is the same at each parse.",
        )
    if warned:
        raise NotYet(
            seen="the DAG did not change during the check, but Airflow has a warning for it.",
            wanted="no warning. A value such as today's date changes the DAG once a day.",
        )


def judge_batch_ids(runs: Sequence[Mapping[str, object]]) -> str:
    """`runs` has the return values of each run, by task."""
    if missing := [name for name in LOADS if any(not run.get(name) for run in runs)]:
        raise NotYet(
            seen=f"`{missing[0]}` returned no batch id.",
            wanted="`load_orders` and `load_refunds` each return the id that they used.",
        )
    if any(run[LOADS[0]] != run[LOADS[1]] for run in runs):
        raise NotYet(
            seen="the two tasks of one run returned different batch ids.",
            wanted="one id for the whole run.",
        )
    if len({repr(run[LOADS[0]]) for run in runs}) < len(runs):
        raise NotYet(seen="two runs had the same batch id.", wanted="a different id for each run.")
    return "The DAG was the same at each parse, and each run had its own batch id."


@dataclass(frozen=True)
class Waiting:
    """What the supplier saw while the learner's trigger waited. Times are in seconds."""

    #: The sensor's pokes, from its last one before the trigger's run began.
    pokes: Sequence[float]
    #: The statuses of the trigger's requests.
    answers: Sequence[int | None]
    #: The state of the task that defers to the trigger.
    state: str | None
    read_at: float
    #: For how long that task has been deferred.
    deferred_for: float = 0
    #: Whether the sampler found the event loop in the trigger's code for a second or more.
    held_the_loop: bool = False

    @property
    def stuck(self) -> bool:
        return self.read_at - self.pokes[-1] > STUCK_SECONDS

    @property
    def blocked(self) -> bool:
        return self.stuck or any(b - a > LONGEST_GAP for a, b in pairwise(self.pokes))


def async_trigger(context: CheckContext, text: str) -> str:
    lab, services = context.lab, context.constant("WATCHED")
    files = {
        "supplier_client.py": context.constant("CLIENT"),
        "loop_sampler.py": LOOP_SAMPLER,
        "export_trigger.py": f"{text}\nimport loop_sampler\n",
    }
    lab.services.configure(services, files=files)
    sensor = context.constant("STOCK_FILES").replace("stock_files", "one_sensor")
    context.save_rival("one_sensor", f"SENSORS = ['pots']\n{sensor}")
    context.save_rival("supplier_export", context.constant("SUPPLIER_EXPORT"))
    lab.supplier.configure(arrivals={"export.csv": 1})
    earlier = lab.logs("triggerer").count(HELD)
    waiting = _beside_a_sensor(context)
    context.stop_runs()
    waiting = replace(waiting, held_the_loop=lab.logs("triggerer").count(HELD) > earlier)
    lab.supplier.configure()
    if waiting.stuck:
        lab.services.kill("triggerer")
        lab.services.configure(services, files=files)
    return judge_async_trigger(waiting)


def _beside_a_sensor(context: CheckContext) -> Waiting:
    def pokes(record: Record) -> list[float]:
        return [c.start for c in record.calls if (c.task_id, c.service) == ("pots", "triggerer")]

    run = context.launch([("one_sensor", {})])
    # The first poke imports modules, which blocks the event loop too.
    next(record for record in run.watch(context.deadline()) if len(pokes(record)) > 1)
    earlier = len(pokes(run.record())) - 1
    run.add([("supplier_export", {})], context.deadline())
    not_deferred_at = 0.0
    for elapsed in ticks(WAIT_SECONDS, every=0.25):
        record = run.record()
        state = next(each.state for each in record.tries if each.task_id == "export")
        if state != "deferred":
            not_deferred_at = elapsed
        waiting = Waiting(
            pokes=pokes(record)[earlier:],
            answers=[call.status for call in record.calls if call.task_id == "export"],
            state=state,
            read_at=record.read_at,
            deferred_for=elapsed - not_deferred_at,
        )
        if waiting.blocked or waiting.state in ("success", "failed"):
            break
    return waiting


def judge_async_trigger(waiting: Waiting) -> str:
    if waiting.blocked and not waiting.held_the_loop:
        raise Inconclusive(
            "The sensor made no poke for about 3 s, but the check did not see your trigger block. "
            "The machine may be too busy, so the check cannot tell whether your trigger is right."
        )
    if waiting.blocked:
        raise NotYet(
            seen="while the trigger ran, the sensor made no poke for about 3 s or more.",
            wanted="other triggers can run during each slow call, and between the calls.",
        )
    if waiting.state == "failed":
        raise NotYet(
            seen="the task that defers to the trigger failed. Read its log in Airflow's UI, "
            "under the DAG `supplier_export`.",
            wanted="the trigger runs with no error, and sends an event.",
        )
    if waiting.state != "success" and waiting.deferred_for < WAIT_SECONDS / 2:
        raise Inconclusive(
            "Airflow was too slow to run the task that defers to your trigger, so the check cannot "
            "tell whether your trigger is right."
        )
    if waiting.state != "success":
        raise NotYet(
            seen=f"the task was still waiting after {WAIT_SECONDS} s.",
            wanted="an event soon after the export is ready, which is 1 s after the first request.",
        )
    if 200 not in waiting.answers:
        raise NotYet(
            seen="the trigger sent its event before the supplier said that the export was ready.",
            wanted="the trigger waits for the result of each call, until that result is true.",
        )
    return "The trigger waited for the export, and the other DAG's sensor kept poking."


@dataclass(frozen=True)
class Total:
    """One run of `payments_total`."""

    expected: int
    returned: object
    xcom_bytes: int


def by_reference(context: CheckContext) -> str:
    context.lab.services.configure({})
    store = context.lab.object_store.url
    last_ids = context.random.sample(range(4000, 7000), 2)
    requests = [("payments_total", {"last_id": n, "store": store}) for n in last_ids]
    run = context.launch(requests)
    judging.require_success(context.finish(run))
    sums = "SELECT sum(cents) FROM payments WHERE id <= %s"
    size = """SELECT coalesce(sum(octet_length(value::text)), 0) FROM xcom
              WHERE dag_id = %s AND run_id = %s"""
    totals = [
        Total(
            expected=context.rows(sums, [last_id], database="analytics")[0][0],
            returned=_results(context, dag_id, run_id).get("total"),
            xcom_bytes=context.rows(size, [dag_id, run_id])[0][0],
        )
        for last_id, (dag_id, run_id) in zip(last_ids, run.keys, strict=True)
    ]
    return judge_by_reference(totals)


def judge_by_reference(totals: Sequence[Total]) -> str:
    if wrong := [each for each in totals if each.returned != each.expected]:
        mixed = any(each.returned == other.expected for each in wrong for other in totals)
        raise NotYet(
            seen="one run returned the sum of the other run's payments."
            if mixed
            else "`total` did not return the sum of the run's payments.",
            wanted="each run adds up its own payments, up to the `last_id` in its `params`.",
        )
    if any(each.xcom_bytes > MAX_XCOM_BYTES for each in totals):
        raise NotYet(
            seen=f"the sums are right, but a run stored over {MAX_XCOM_BYTES:,} bytes in XCom.",
            wanted="XCom says where the payments are, and does not hold them.",
        )
    return f"Both sums are right, and each run stored at most {MAX_XCOM_BYTES:,} bytes in XCom."


EXERCISES = [
    DagExercise(
        name="stable_dag",
        dag_id="batches",
        procedure=stable_dag,
        minutes=6,
        hints=(
            "Two values are calculated when the file is parsed. Airflow warns about only one.",
            "`start_date` can be a fixed date. The batch id must be made when the run exists. What "
            "is different for each run, and the same for all its tasks?",
            'Pass the template `"{{ run_id }}"` as the batch id, or put `@task` above `new_id`.',
        ),
        lesson="The file describes all runs. A value that belongs to one run must come from a "
        "template or a task.",
    ),
    TextExercise(
        name="async_trigger",
        procedure=async_trigger,
        minutes=5,
        hints=(
            "The event loop can run another trigger only at an `await`. Which slow line has none?",
            "`export_is_ready` is a normal function, so you cannot await it directly. Run it in "
            "another thread, and await that.",
            "`await asyncio.to_thread(function, argument)` returns the function's result. Pass the "
            "function itself, and do not call it.",
        ),
        lesson="All triggers also share Python's default pool of threads, which has at most 32. "
        "For hundreds of slow calls at once, use an asynchronous client, such as `aiohttp`.",
    ),
    DagExercise(
        name="by_reference",
        dag_id="payments_total",
        procedure=by_reference,
        minutes=8,
        hints=(
            "Let `extract` write the payments to the bucket, and return only the path.",
            "Import `ObjectStoragePath` from `airflow.sdk`. "
            '`ObjectStoragePath(params["store"]) / name` has `write_text` and `read_text`. Use '
            "`json.dumps` and `json.loads`, and return `str(path)`.",
            "Two runs must not use the same name. Give `extract` an argument `run_id`, and put it "
            "in the name.",
        ),
        lesson="Airflow does not know about objects that your tasks write. Delete old ones with a "
        "lifecycle rule on the bucket.",
    ),
]
