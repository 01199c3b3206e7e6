"""Lab 06's exercises. Each is judged on Airflow's tries and the supplier's log."""

from collections.abc import Mapping, Sequence

from labkit._course.checking import sensor_judging, sensor_runs, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise, Question
from labkit._evidence.record import Record

EARLIEST, LATEST = 8, 15
#: The question on the longest wait is in minutes. Its run takes a second for this many of them.
MINUTES_PER_SECOND = 5
POKE_MINUTES, TIMEOUT_MINUTES, DELAY_MINUTES = 20, 30, 5

_SENSORS = """
from datetime import timedelta
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import DAG

def sensor(name, **options):
    HttpSensor(task_id=name, http_conn_id="supplier", endpoint=f"/files/{name}", **options)

with DAG("unseen_settings", default_args={"retry_delay": timedelta(seconds=1)}):
    sensor("a", poke_interval=5, timeout=8, retries=2)
    sensor("b", poke_interval=9, timeout=3, execution_timeout=timedelta(seconds=6), retries=1)
    sensor("c", poke_interval=4, timeout=6, retries=2)

with DAG("worst_night"):
    sensor("stock", **WORST_NIGHT, retry_delay=timedelta(seconds=DELAY), retries=2)
"""


def _run(context: CheckContext, dag_id: str) -> Record:
    times = {"poke_interval": POKE_MINUTES, "timeout": TIMEOUT_MINUTES}
    scaled = {
        "WORST_NIGHT": {name: minutes / MINUTES_PER_SECOND for name, minutes in times.items()},
        "DELAY": DELAY_MINUTES / MINUTES_PER_SECOND,
    }
    context.lab.dag("unseen_settings", _SENSORS, using=scaled)
    return context.run_to_the_end([(dag_id, {})])


def unseen_settings(context: CheckContext) -> Record:
    context.lab.supplier.configure(errors={"c": [2]})
    return _run(context, "unseen_settings")


def counts(record: Record) -> Mapping[str, float]:
    return {
        f"{task}_{kind}": sum(each.task_id == task for each in events)
        for task in "abc"
        for kind, events in (("tries", record.tries), ("pokes", record.pokes))
    }


def worst_night(context: CheckContext) -> Record:
    context.lab.supplier.configure(errors={"stock": [3, 6]})
    return _run(context, "worst_night")


def minutes_waited(record: Record) -> Mapping[str, float]:
    """Calculated from the counts, so the time that Airflow needs to start a try is left out."""
    sleeps, delays = len(record.pokes) - len(record.tries), len(record.tries) - 1
    return {"minutes": sleeps * POKE_MINUTES + delays * DELAY_MINUTES}


def patient_and_punctual(context: CheckContext) -> str:
    late, *lost = files = shop_data.files(context.random, 3)
    # With one pattern of errors, a sensor can use its last retry at the right time by chance.
    often, seldom = list(range(3, 1000, 3)), [2, *range(8, 1000, 8)]
    context.lab.supplier.configure(
        arrivals={late: 5}, errors={late: [1, 2, 4], lost[0]: often, lost[1]: seldom}
    )
    record = sensor_runs.run_each(context, "careful", files, deadline=LATEST)
    return judge_patient_and_punctual(record, late, lost)


def judge_patient_and_punctual(record: Record, late: str, lost: Sequence[str]) -> str:
    sensor_judging.require_not_deferred(record)
    sensor_judging.require_found(record, late)
    sensor_judging.require_pace(record, seconds=1)
    for file in lost:
        sensor_judging.require_gave_up(record, file, EARLIEST, LATEST, state="failed")
    return "The sensor found the late file despite the errors, and failed on time for the others."


EXERCISES = [
    Question(
        name="predict_the_counts",
        procedure=unseen_settings,
        figures=counts,
        minutes=7,
        hints=(
            "Write down the second of each poke, starting at 0. After each poke, test whether "
            "`timeout` has passed. Between pokes, test whether `execution_timeout` expires.",
            "`b` sleeps from second 0 until second 9. Which of its two limits can end a sensor "
            "that sleeps? Does Airflow retry after that limit?",
            "The first try of `c` ends at its second poke. The next try counts its `timeout` from "
            "zero, and reaches it. So there is no third try.",
        ),
        lesson="The shorter limit is not always the one that ends the try, because a sensor tests "
        "`timeout` only after a poke.",
    ),
    DagExercise(
        name="patient_and_punctual",
        dag_id="careful",
        procedure=patient_and_punctual,
        minutes=8,
        hints=(
            "With retries, the sensor continues after an error. What does each retry do to the "
            "`timeout`?",
            "The whole wait must be one try, so that one `timeout` covers it. So a poke that gets "
            "503 must return false.",
            'Add `response_error_codes_allowlist=["404", "503"]`. `silent_fail=True` also works, '
            "but it hides every error.",
        ),
        lesson="`timeout` is a deadline for one try only. List the errors that mean that the file "
        "is not there yet. Then another error, such as a wrong password, still fails immediately.",
    ),
    Question(
        name="longest_wait",
        procedure=worst_night,
        figures=minutes_waited,
        minutes=5,
        hints=(
            "If every response is 404, at which minute does a try make its last poke?",
            "After that poke, the sensor tests its `timeout`. But if that poke raises an "
            "exception, Airflow retries the task, and the `timeout` starts again.",
            "Add up three tries of the greatest possible length, and the two delays between them.",
        ),
        lesson="The longest wait is more than `retries` + 1 times the `timeout`. So do not set an "
        "alert or an SLA from `timeout` alone. Also allow for the time that Airflow needs to start "
        "each try.",
    ),
]
