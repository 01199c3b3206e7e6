"""Each rule fires where it must, and nowhere else, on each version of Airflow."""

import json

import pytest

pytestmark = pytest.mark.slow

POOLS = {
    "api_shop_read": {"slots": 4, "description": "", "include_deferred": False},
    "api_shop_jobs": {"slots": 4, "description": "", "include_deferred": True},
    "api_shop_closed": {"slots": 0, "description": ""},
    "api_shop_free": {"slots": -1, "description": ""},
    "Legacy": {"slots": 4, "description": ""},
}
HELPERS = """
def bash(**options): return BashOperator(task_id="t", bash_command="true", **options)
def sensor(**options): return HttpSensor(task_id="t", endpoint="/", **options)
def job(**options): return HttpOperator(task_id="t", deferrable=True, **options)
def work(**options): return task(lambda a=0, b=0: None, task_id="t", **options)
def listed(name): return task(lambda n=0: [], task_id=name)
def numbers(count): return list(range(count))
HOUR, MINUTE = timedelta(hours=1), timedelta(minutes=1)
def group(body):
    @task_group(group_id="g")
    def inner(a): body(a)
    return inner
"""
MISSING, EXCEED, ESCAPES = "missing-pool", "slots-exceed-pool", "deferred-escapes-pool"
LARGE, UNBOUNDED = "expand-too-large", "expand-unbounded"
NO_TIMEOUT, HOLDS, IDLE = "sensor-no-timeout", "sensor-holds-slot", "sensor-ineffective-timeout"
IMPLICIT, UNCAPPED = "implicit-pool?", "uncapped-mapping?"
# Every task is in api_shop_read through default_args, unless it says otherwise.
CASES = {
    "bash()": [],
    "bash(pool='api_shop_raed')": [MISSING],
    "work(pool='api_shop_raed').expand(a=[1])": [MISSING],
    "BashOperator.partial(task_id='t', pool='api_no_such').expand(bash_command=['a'])": [MISSING],
    "EmptyOperator(task_id='t', pool='api_no_such')": [],
    "bash(pool_slots=4)": [],
    "bash(pool_slots=5)": [EXCEED],
    "bash(pool='api_shop_free', pool_slots=500)": [],
    "bash(pool='api_shop_closed')": [f"{EXCEED}?"],
    "bash(pool=None)": ["implicit-pool?"],
    "EmptyOperator(task_id='t', pool=None)": [],
    "EmptyOperator(task_id='t', pool=None, on_success_callback=print)": ["implicit-pool?"],
    "bash(pool='Legacy')": ["pool-name?"],
    "work().expand(a=numbers(32), b=numbers(32))": [],
    "work().expand(a=numbers(1000), b=numbers(100))": [LARGE],
    "work().expand_kwargs([{'a': n} for n in numbers(1025)])": [LARGE],
    "BashOperator.partial(task_id='t').expand(bash_command=['a'] * 40, cwd=['/'] * 40)": [LARGE],
    "group(lambda a: work()(a)).expand(a=numbers(2000))": [LARGE],
    "work().expand(a=listed('x').expand(n=numbers(40)), b=numbers(40))": [LARGE],
    "work().expand(a=listed('x')())": [],
    "work().expand(a=listed('x')().zip(listed('y')()))": [],
    "work().expand(a=listed('x')(), b=[1])": [],
    "work().expand(a=listed('x')(), b=[1, 2])": [UNBOUNDED],
    "work().expand(a=listed('x')().map(str), b=listed('y')())": [UNBOUNDED],
    "work(pool='default_pool').expand(a=[1, 2])": [IMPLICIT, UNCAPPED],
    "work(pool='default_pool').expand(a=numbers(16))": [IMPLICIT, UNCAPPED],
    "work(pool='default_pool').expand(a=listed('x')())": [IMPLICIT, UNCAPPED],
    "group(lambda a: work(pool='default_pool')(a)).expand(a=numbers(16))": [IMPLICIT, UNCAPPED],
    "work(pool='default_pool').expand(a=[1])": [IMPLICIT],
    "work(pool='default_pool', max_active_tis_per_dag=4).expand(a=numbers(16))": [IMPLICIT],
    "work(pool='default_pool', max_active_tis_per_dagrun=4).expand(a=numbers(16))": [IMPLICIT],
    "work(pool='default_pool').expand(a=numbers(16)); dag.max_active_tasks = 4": [IMPLICIT],
    "sensor(timeout=600)": [],
    "sensor(timeout=HOUR)": [f"{HOLDS}?"],
    "sensor()": [f"{HOLDS}?", NO_TIMEOUT],
    "sensor(execution_timeout=MINUTE)": [],
    "sensor(mode='reschedule')": [NO_TIMEOUT],
    "sensor(mode='reschedule', timeout=HOUR)": [],
    "sensor(mode='reschedule'); dag.dagrun_timeout = HOUR": [],
    "sensor(mode='reschedule', execution_timeout=HOUR)": [IDLE, NO_TIMEOUT],
    "sensor(mode='reschedule', timeout=HOUR, execution_timeout=MINUTE)": [f"{IDLE}?"],
    "sensor(mode='reschedule', timeout=HOUR, poke_interval=300, execution_timeout=MINUTE)": [],
    "sensor(mode='reschedule', poke_interval=300, execution_timeout=MINUTE)": [IDLE, NO_TIMEOUT],
    "sensor(mode='reschedule', timeout=MINUTE, execution_timeout=HOUR)": [],
    "HttpSensor.partial(task_id='t').expand(endpoint=['/'])": [f"{HOLDS}?", NO_TIMEOUT],
    "HttpSensor.partial(task_id='t', timeout=MINUTE).expand(endpoint=['/'])": [],
    "task.sensor(lambda: 0, task_id='t', mode='reschedule')()": [NO_TIMEOUT],
    "TimeDeltaSensor(task_id='t', delta=MINUTE)": [],
    "TimeDeltaSensor(task_id='t', delta=HOUR)": [f"{HOLDS}?"],
    "sensor(deferrable=True, timeout=HOUR, pool='api_shop_jobs')": [],
    "sensor(deferrable=True, timeout=HOUR, response_check=bool)": [f"{HOLDS}?"],
    "sensor(deferrable=True, timeout=HOUR)": [f"{ESCAPES}?"],
    "job()": [ESCAPES],
    "job(pool='api_shop_jobs')": [],
    "job(pool='api_shop_free')": [],
}
DEFERRED_ALARM = "sensor(deferrable=True, execution_timeout=HOUR, pool='api_shop_jobs')"


@pytest.fixture(scope="module")
def findings(airflow, tmp_path_factory):
    """By case. One file holds them all, each on a line of its own."""
    cases = [*CASES, DEFERRED_ALARM]
    options = "schedule=None, default_args={'pool': 'api_shop_read'}"
    dags = [f"with DAG('d{n}', {options}) as dag: {case}" for n, case in enumerate(cases)]
    files = {"dags/cases.py": HELPERS + "\n".join(dags), "pools.json": json.dumps(POOLS)}
    folder = airflow.write(tmp_path_factory.mktemp("rules"), files)
    found = airflow.findings("dags", "--pools", "pools.json", cwd=folder)
    assert [each for each in found if not each["dag_id"]] == []
    return {case: [f for f in found if f["dag_id"] == f"d{n}"] for n, case in enumerate(cases)}


def rules(found):
    """A warning is marked with a question mark."""
    return sorted(each["rule"] + "?" * (each["severity"] == "warning") for each in found)


@pytest.mark.parametrize("case", CASES)
def test_a_case_breaks_just_the_rules_that_it_should(findings, case):
    assert rules(findings[case]) == sorted(CASES[case])


def test_execution_timeout_bounds_a_deferred_sensor_only_on_airflow_2(findings, airflow):
    expected = [IDLE, NO_TIMEOUT] if airflow.version == "3.3" else []
    assert rules(findings[DEFERRED_ALARM]) == expected


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("bash(pool='api_shop_raed')", "Did you mean api_shop_read?"),
        ("work().expand(a=numbers(1000), b=numbers(100))", "1,000 (a) × 100 (b) = 100,000"),
        ("work().expand(a=listed('x')(), b=[1, 2])", "up to 1,024 (a) × 2 (b) = 2,048"),
        ("sensor(timeout=HOUR)", "up to 60 minutes"),
    ],
)
def test_a_message_has_the_particulars(findings, case, words):
    [finding] = findings[case]
    assert words in finding["message"]
    assert "See lab 0" in finding["message"]


def test_a_finding_says_where_its_task_was_made(findings):
    [finding] = findings["bash(pool_slots=5)"]
    assert (finding["file"], finding["line"], finding["task_id"]) == ("dags/cases.py", 2, "t")
