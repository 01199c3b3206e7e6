"""The rules about schedules and runs fire where they must, and nowhere else, on each Airflow."""

import re
from datetime import UTC, datetime

import pytest

pytestmark = pytest.mark.slow

HELPERS = """
import collections, functools, os, uuid, pendulum
HOUR, START = timedelta(hours=1), datetime(2026, 1, 1)
BERLIN = pendulum.datetime(2026, 1, 1, tz="Europe/Berlin")
BOTH = "load {{ data_interval_start }} {{ data_interval_end }}"
def between(low, high): return f"t {low} '{{{{ data_interval_start }}}}' AND t {high} '{{{{ data_interval_end }}}}'"
def bash(name="t", command="true", **options): return BashOperator(task_id=name, bash_command=command, **options)
def tidy(rule="all_done"): return bash("tidy", trigger_rule=rule)
def exact(cron="@daily", **options): return CronTriggerTimetable(cron, timezone="UTC", **options)
def interval(cron="@daily"): return CronDataIntervalTimetable(cron, timezone="UTC")
def wait(other, kind=ExternalTaskSensor, **options): return kind(task_id="w", external_dag_id=other, timeout=60, **options)
def trigger(**options): return TriggerDagRunOperator(task_id="t", trigger_dag_id="x", **options)
def sensor(**options): return HttpSensor(task_id="t", endpoint="/", timeout=60, **options)
def ends(data_interval_start=None, data_interval_end=None): ...
class Tagged(BashOperator):
    def __init__(self, tags=None, **options): super().__init__(**options)
class Unreadable(collections.UserDict):
    def values(self): raise KeyError
class Own(ExternalTaskSensor):
    def poke(self, context): return True
def make(name, **options): return DAG(name, **{"schedule": None, "start_date": START, "catchup": False, **options})
"""  # noqa: E501
# Another file, so that a sensor's DAG is loaded before or after the one that it waits for.
UPSTREAM = """
with make("at_2", schedule=interval("0 2 * * *")): task_group(group_id="g")(lambda: bash("in"))(); bash("load")
with make("at_2_exact", schedule=exact("0 2 * * *")): bash()
with make("lagging", schedule=exact("0 2 * * *", interval=5 * HOUR)): bash()
with make("yearly", schedule=interval("0 0 29 2 *")): bash()
with make("berlin", schedule="0 2 * * *", start_date=BERLIN): bash()
with make("ended", schedule=interval(), start_date=datetime(2025, 1, 1), end_date=datetime(2025, 6, 1)): bash()
with make("by_hand"): bash()
with make("x", schedule=interval("0 2 * * *")): bash()
with make("delta", schedule=24 * HOUR): bash()
"""  # noqa: E501
NEVER, HIDDEN, ENDLESS = "external-task-never-matches", "hidden-failure?", "unbounded-run?"
EMPTY, MISPLACED, UNSTABLE = "empty-data-interval", "misplaced-dag-setting?", "unstable-dag?"
FLOOD, UNKNOWN = "catchup-flood?", "not checked"
AT_7 = "schedule=interval('0 7 * * *')"
# The DAG's arguments and its body, and the findings. Those of Airflow 2 follow, if they differ.
CASES = {
    (AT_7, "wait('at_2')"): [NEVER],
    (AT_7, "wait('at_2', execution_delta=4 * HOUR)"): [NEVER],
    (AT_7, "wait('at_2', execution_delta=-5 * HOUR)"): [NEVER],
    (AT_7, "wait('at_2', execution_delta=5 * HOUR)"): [],
    (AT_7, "wait('at_2', execution_delta=29 * HOUR)"): [],
    (AT_7, "wait('at_2_exact', execution_delta=5 * HOUR)"): [],
    (AT_7, "wait('lagging', execution_delta=5 * HOUR)"): [NEVER],
    (AT_7, "wait('lagging', execution_delta=10 * HOUR)"): [],
    (AT_7, "wait('at_2', execution_delta=5 * HOUR, external_task_id='load')"): [],
    (AT_7, "wait('at_2', execution_delta=5 * HOUR, external_task_id='laod')"): [NEVER],
    (AT_7, "wait('at_2', execution_delta=5 * HOUR, external_task_ids=['g.in', 'x'])"): [NEVER],
    (AT_7, "wait('at_2', execution_delta=5 * HOUR, external_task_group_id='g')"): [],
    (AT_7, "wait('at_2', execution_delta=5 * HOUR, external_task_id='{{ params.t }}')"): [],
    (AT_7, "wait('berlin', execution_delta=7 * HOUR)"): [],  # only in summer
    (AT_7, "wait('berlin', execution_delta=5 * HOUR)"): [NEVER],
    ("schedule=interval('*/5 * * * *')", "wait('yearly')"): [],
    ("schedule=interval()", "wait('ended')"): [NEVER],
    (AT_7, "wait('elsewhere')"): [UNKNOWN],
    (AT_7, "wait('by_hand')"): [UNKNOWN],
    (AT_7, "wait('by_hand', external_task_id='laod')"): [NEVER, UNKNOWN],
    (AT_7, "wait('delta')"): [UNKNOWN],
    (AT_7, "wait('at_2', execution_date_fn=lambda date: date)"): [UNKNOWN],
    (AT_7, "wait('{{ params.dag }}')"): [UNKNOWN],
    (AT_7, "wait('at_2', Own)"): [UNKNOWN],
    ("", "wait('at_2')"): [UNKNOWN],
    (AT_7, "trigger(logical_date='{{ logical_date }}') >> wait('x')"): [UNKNOWN],
    ("default_args={'catchup': True}", "bash()"): [MISPLACED],
    ("default_args={'concurrency': 2, 'max_active_runs': 1}", "bash()"): [MISPLACED, MISPLACED],
    ("default_args={'tags': ['a']}", "bash()"): [MISPLACED],
    ("default_args={'tags': ['a']}", "Tagged(task_id='t', bash_command='true')"): [],
    ("default_args={'start_date': START, 'params': {}, 'retries': 1, 'ours': 1}", "bash()"): [],
    ("schedule='@daily'", "bash(command=BOTH)"): ([f"{EMPTY}?"], []),
    ("schedule=HOUR", "bash(command=BOTH)"): ([f"{EMPTY}?"], []),
    ("schedule=exact()", "bash(command=between('>=', '<'))"): [EMPTY],
    ("schedule=exact()", "bash(command=between('>=', '<='))"): [f"{EMPTY}?"],
    ("schedule=exact()", "bash(env={'A': '{{data_interval_start}}', 'B': '{{- data_interval_end | ds -}}'})"): [f"{EMPTY}?"],  # noqa: E501
    ("schedule=exact()", "bash(command='load.sh')"): [f"{EMPTY}?"],
    ("schedule=exact()", "BashOperator.partial(task_id='t', bash_command=BOTH, pool='a_b_c').expand(cwd=['/'])"): [f"{EMPTY}?"],  # noqa: E501
    ("schedule=exact()", "task(ends)()"): [f"{EMPTY}?"],
    ("schedule=exact()", "bash(command=between('>', '<').replace('AND t', 'AND u'))"): [f"{EMPTY}?"],  # noqa: E501
    ("schedule=exact()", "bash(command=between('>=', '<').replace('start', 'start | ds'))"): [f"{EMPTY}?"],  # noqa: E501
    ("schedule=exact()", "bash(command='WHERE (' + between('>', '<=').replace(' }', '|ds }') + ')')"): [EMPTY],  # noqa: E501
    ("schedule=exact()", "bash(env=Unreadable(A='1'))"): [UNKNOWN],
    ("schedule=exact()", "bash().python_callable = functools.wraps(len)(lambda: 1)"): [],
    ("schedule=exact()", "task(ends)(START)"): [],
    ("schedule=exact()", "bash(command='{{ data_interval_end }}')"): [],
    ("schedule=exact()", "bash(command=BOTH.replace('start', 'start.subtract(days=1)'))"): [],
    ("schedule=exact()", "bash(command=BOTH.replace('end', 'end + macros.timedelta(1)'))"): [],
    ("schedule=exact()", "bash(command=between('>=', '<') + ' + 1')"): [],
    ("schedule=exact()", "bash(command='{# ' + BOTH + ' #} data_interval_start')"): [],
    ("schedule=exact(interval=HOUR)", "bash(command=BOTH)"): [],
    ("schedule=interval()", "bash(command=between('>=', '<'))"): [],
    ("", "bash(command=BOTH)"): [],
    ("schedule=interval(), catchup=True, start_date=datetime(2019, 1, 1)", "bash()"): [FLOOD],
    ("schedule=exact('* * * * *'), catchup=True", "bash()"): [FLOOD],
    ("schedule=exact(), catchup=True, end_date=datetime(2026, 4, 11)", "bash()"): [FLOOD],
    ("schedule=exact(), catchup=True, end_date=datetime(2026, 4, 10)", "bash()"): [],
    ("schedule=exact(), catchup=True, start_date=datetime(2999, 1, 1)", "bash()"): [],
    ("schedule='@once', catchup=True", "bash()"): [],
    ("catchup=True", "bash()"): [],
    ("", "bash() >> tidy()"): [HIDDEN],
    ("", "bash() >> tidy() >> EmptyOperator(task_id='end')"): [HIDDEN],
    ("", "bash() >> EmptyOperator(task_id='join') >> tidy('none_skipped')"): [HIDDEN],
    ("", "bash() >> tidy(); bash('unrelated')"): [HIDDEN],
    ("", "bash() >> bash('tidy').as_teardown(on_failure_fail_dagrun=True)"): [HIDDEN],
    ("", "bash() >> bash('tidy').as_teardown()"): [],
    ("", "bash() >> [tidy(), EmptyOperator(task_id='end')]"): [],
    ("", "bash() >> [tidy(), bash('watch', trigger_rule='one_failed')]"): [],
    ("", "bash() >> tidy('none_failed')"): [],
    ("", "EmptyOperator(task_id='start') >> tidy()"): [],
    ("", "tidy()"): [],
    ("max_active_runs=1", "bash()"): [ENDLESS],
    ("max_active_runs=1", "bash(execution_timeout=HOUR) >> bash('u')"): [ENDLESS],
    ("max_active_runs=1", "bash(execution_timeout=HOUR) >> EmptyOperator(task_id='end')"): [],
    ("max_active_runs=1", "sensor()"): [],
    ("max_active_runs=1, dagrun_timeout=HOUR", "bash()"): [],
    ("max_active_runs=2", "bash()"): [],
    ("", "trigger(wait_for_completion=True)"): [ENDLESS],
    ("", "trigger(wait_for_completion=True, execution_timeout=HOUR)"): ([ENDLESS], []),
    ("dagrun_timeout=HOUR", "trigger(wait_for_completion=True)"): [],
    ("", "trigger()"): [],
    ("start_date=datetime.now()", "bash()"): [UNSTABLE],
    ("", "bash(command=f'echo {uuid.uuid4()}')"): [UNSTABLE],
    ("", "bash(f't{os.getpid()}')"): [UNSTABLE],
    ("", "bash(command=' '.join(set('abcdefgh')))"): [UNSTABLE],
    ("", "task.bash(task_id='t')(lambda: 'true')()"): [],
    ("", "[bash(name) for name in set('abcdefgh')]"): [],
    ("tags=list(set('abcdefgh')), on_failure_callback=ends", "bash(on_failure_callback=ends)"): [],
    ("", "bash(command='echo {{ macros.uuid.uuid4() }}'); datetime.now()"): [],
}  # fmt: skip
NO_CATCHUP = "schedule=exact(), catchup=False"
# On Airflow 2, with the subjects of the findings.
UPGRADES = {
    ("schedule='0 2 * * *', catchup=False", "bash()"): ["schedule"],
    ("schedule=HOUR, catchup=True", "bash()"): ["schedule"],
    ("schedule_interval='@daily'", "bash()"): ["catchup", "schedule"],
    ("schedule=interval()", "bash()"): ["catchup"],
    ("schedule=interval(), catchup=True", "bash()"): [],
    ("schedule=None", "bash()"): [],
    ("schedule='@once'", "bash()"): [],
    (f"{NO_CATCHUP}, max_active_tasks=2", "bash()"): ["max_active_tasks"],
    (f"{NO_CATCHUP}, max_active_tasks=2, max_active_runs=1", "bash()"): [],
    (f"{NO_CATCHUP}, default_args={{'sla': HOUR}}", "bash()"): ["sla"],
    (NO_CATCHUP, "sensor(mode='reschedule', retries=2)"): ["timeout"],
    (NO_CATCHUP, "sensor(mode='reschedule')"): [],
    (NO_CATCHUP, "sensor(retries=2)"): [],
    (NO_CATCHUP, "sensor(deferrable=True, execution_timeout=HOUR)"): ["execution_timeout"],
}


def source(cases, maker):
    return HELPERS + "\n".join(
        f"with {maker}('d{n}', {arguments}): {body}" for n, (arguments, body) in enumerate(cases)
    )


@pytest.fixture(scope="module")
def report(airflow, tmp_path_factory):
    files = {
        "cases.py": source(CASES, "make"),
        "upstream.py": HELPERS + UPSTREAM,
        "load.sh": "load {{ data_interval_start }} {{ data_interval_end }}",
        # This ends the process, which forgets the schedules of the file before it.
        "crashes.py": "\n# guardrails: allow import-error -- Meant.\nimport os\nos._exit(1)",
        "pyproject.toml": "[tool.dag-guardrails]\nextend-select = ['catchup-flood']\n"
        "ignore = ['implicit-pool']",
    }
    report = airflow.report(".", cwd=airflow.write(tmp_path_factory.mktemp("schedules"), files))
    assert report["failed_files"] == ["crashes.py"], report["findings"]
    assert all(re.fullmatch(r"d\d+", each["dag_id"] or "") for each in report["findings"])
    return report


def of(case, listed):
    return [each for each in listed if each["dag_id"] == f"d{list(CASES).index(case)}"]


@pytest.mark.parametrize("case", CASES, ids=" ".join)
def test_a_case_breaks_just_the_rules_that_it_should(airflow, report, case):
    expected = CASES[case]
    if isinstance(expected, tuple):
        expected = expected[airflow.version != "3.3"]
    found = [f["rule"] + "?" * (f["severity"] == "warning") for f in of(case, report["findings"])]
    assert found + [UNKNOWN] * len(of(case, report["unchecked"])) == expected


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ("execution_delta=4 *", "waits for 2026-01-01 03:00 UTC"),
        ("execution_delta=4 *", "a difference of 5:00:00"),
        ("'at_2', execution_delta=5 * HOUR, external_task_id='laod'", "Did you mean load?"),
        ("{'catchup': True}", "The DAG has catchup=False."),
        ("2026, 4, 11", "create 101 runs"),
        ("start_date=datetime.now()", "parsed again, in start_date."),
        ("echo {uuid", "in bash_command of the task t."),
    ],
)
def test_a_message_has_the_particulars(report, part, words):
    [case] = [each for each in CASES if part in " ".join(each)]
    [finding] = of(case, report["findings"])
    assert words in finding["message"]


def test_a_long_catch_up_is_estimated_to_the_day(report):
    [case] = [each for each in CASES if "2019" in each[0]]
    [finding] = of(case, report["findings"])
    stated = int(re.search(r"about ([\d,]+) runs", finding["message"])[1].replace(",", ""))
    # Midnight may have passed since the check.
    assert (datetime.now(UTC) - datetime(2019, 1, 1, tzinfo=UTC)).days - stated in (0, 1)


def test_what_changes_on_airflow_3_is_found_on_airflow_2_if_asked(airflow, tmp_path):
    maker = "(lambda name, **options: DAG(name, start_date=START, **options))"
    cases = {case: [] for case in list(UPGRADES)[:2]} if airflow.version == "3.3" else UPGRADES
    files = {"a.py": source(cases, maker), "pyproject.toml": "[tool.dag-guardrails]\nselect = []"}
    folder = airflow.write(tmp_path, files)
    report = airflow.report(".", "--extend-select=changes-on-airflow-3", cwd=folder)
    assert {
        case: sorted(each["subject"] for each in report["findings"] if each["dag_id"] == f"d{n}")
        for n, case in enumerate(cases)
    } == cases
    assert report["ok"]
    assert bool(report["unchecked"]) == (airflow.version == "3.3")


def test_the_defaults_of_a_decorator_and_the_schedule_of_a_sub_dag_are_not_the_authors(
    airflow, tmp_path
):
    if airflow.version == "3.3":
        pytest.skip("The rule needs Airflow 2.")
    text = """
from airflow.decorators import dag
from airflow.operators.subdag import SubDagOperator
def body(): bash()
dag("plain", schedule=None)(body)()
dag("limited", schedule=None, max_active_tasks=16)(body)()
dag("default", schedule=exact("@yearly"), start_date=START)(body)()
dag("chosen", schedule=exact("@yearly"), start_date=START, catchup=True)(body)()
with make("outer"):
    part = make("outer.part", schedule="@hourly", catchup=True, auto_register=False)
    SubDagOperator(task_id="part", subdag=part)
"""
    settings = "[tool.dag-guardrails]\nselect = ['changes-on-airflow-3', 'catchup-flood']"
    folder = airflow.write(tmp_path, {"a.py": HELPERS + text, "pyproject.toml": settings})
    found = [(each["dag_id"], each["subject"]) for each in airflow.findings(".", cwd=folder)]
    assert found == [("limited", "max_active_tasks"), ("default", "catchup")]


def test_the_two_opt_in_rules_are_off_by_default(airflow, tmp_path):
    old = HELPERS + "with make('old', schedule='@hourly', catchup=True): bash(pool='a_b_c')"
    report = airflow.report(".", cwd=airflow.write(tmp_path, {"a.py": old}))
    assert (report["findings"], report["ignored_rules"], report["unchecked"]) == ([], [], [])


def test_a_waiver_can_name_the_dag_of_a_finding_that_has_no_task(airflow, tmp_path):
    text = HELPERS + "# guardrails: allow unbounded-run for first -- It is only run by hand.\n"
    text += "for name in ('first', 'second'):\n"
    text += "    with make(name, max_active_runs=1): bash(pool='a_b_c')"
    found = airflow.findings(".", cwd=airflow.write(tmp_path, {"a.py": text}))
    assert [(each["rule"], each["dag_id"]) for each in found] == [("unbounded-run", "second")]


def test_the_policy_applies_a_new_rule_only_if_it_is_selected_and_not_accepted(airflow, tmp_path):
    settings = "[tool.dag-guardrails]\nstrict = true\n"
    selected = f"{settings}extend-select = ['hidden-failure', 'unstable-dag']\n"
    files = {
        "config/airflow_local_settings.py": "import dag_guardrails\n"
        "dag_policy = dag_guardrails.make_policy(config='settings.toml')",
        "dags/a.py": HELPERS + "ARGS = {'pool': 'a_b_c', 'catchup': True}\n"
        "with make('a', default_args=ARGS, max_active_runs=1, schedule=exact(), "
        "description=str(uuid.uuid4())):\n"
        "    bash(command=between('>=', '<')) >> tidy()",
    }
    folder = airflow.write(tmp_path, files)
    airflow.report("dags", "--baseline=accepted.json", "--update-baseline", cwd=folder)
    script = f"""
import pathlib
from airflow.models.dagbag import DagBag
for text in {[settings, selected, f"{selected}baseline = 'accepted.json'"]}:
    pathlib.Path("settings.toml").write_text(text)
    print("RESULT", list(DagBag().import_errors.values()))
"""
    env = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    loaded = airflow.run("python", "-c", script, cwd=folder, **env)
    results = re.findall(r"(?m)^RESULT (.*)", loaded.stdout)
    assert [re.findall(r"(?:error|warning): ([\w-]+)", each) for each in results] == [
        [],
        ["hidden-failure"],
        [],
    ], loaded.stderr
    assert results[0] == results[2] == "[]"
