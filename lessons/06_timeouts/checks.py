"""Lab 06's exercises. Each is judged on Airflow's tries and the supplier's log."""

from collections.abc import Mapping, Sequence

from labkit._course.checking import sensor_judging, sensor_runs, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise, Question
from labkit._evidence.record import Record

EARLIEST, LATEST = 8, 15
#: The question on the longest wait is in minutes, and its run is this many times as fast.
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
    """From the counts, which leave out the time that Airflow takes to start a try."""
    sleeps, delays = len(record.pokes) - len(record.tries), len(record.tries) - 1
    return {"minutes": sleeps * POKE_MINUTES + delays * DELAY_MINUTES}


def patient_and_punctual(context: CheckContext) -> str:
    late, *lost = files = shop_data.files(context.random, 3)
    # With one pattern of errors, a sensor can run out of retries at the right time by luck.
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
    return "In spite of the errors, the sensor found the late file and gave up on the rest in time."


EXERCISES = [
    Question(
        name="predict_the_counts",
        procedure=unseen_settings,
        figures=counts,
        hints=(
            "Write down the second of each poke, from 0. After each, ask whether `timeout` has "
            "passed. Between them, ask whether `execution_timeout` strikes.",
            "`b` is asleep from second 0 until second 9. Which of its two limits can act on a "
            "sleeping sensor, and does that one allow a retry?",
            "`c` loses its first try at the second poke. The next try has a new clock, and runs "
            "into `timeout`, after which there is no third.",
        ),
        lesson="The shorter limit need not be the one that acts: `timeout` is only looked at "
        "after a poke.",
    ),
    DagExercise(
        name="patient_and_punctual",
        dag_id="careful",
        procedure=patient_and_punctual,
        hints=(
            "Retries will get you past the errors. What does each of them do to the `timeout`?",
            "Keep it all in one try, and so under one clock: an error has to count as not yet.",
            "Add `silent_fail=True`. Or, more narrowly, "
            '`response_error_codes_allowlist=["404", "503"]`.',
        ),
        lesson="A deadline holds only within one try. Name the errors that mean not yet, so that "
        "a wrong password still fails at once.",
    ),
    Question(
        name="longest_wait",
        procedure=worst_night,
        figures=minutes_waited,
        hints=(
            "At which minute does a try make its last poke, if every answer is not yet?",
            "That poke is followed by the test of `timeout`, unless it raises. Then there is a "
            "retry, with a new clock.",
            "Three tries of the greatest length, and the two delays between them.",
        ),
        lesson="An alert or an SLA that is set from `timeout` alone is wrong by a factor of "
        "`retries` + 1, and more. Airflow's own delays come on top.",
    ),
]
