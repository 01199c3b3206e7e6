"""Files are found and run as Airflow would, and a bad one harms no other."""

import socket
from collections import defaultdict

import pytest

from labkit._course import manifest, notebooks
from support import ROOT

pytestmark = pytest.mark.slow

MISPOOLED = """
with DAG("{}", schedule=None):
    BashOperator(task_id="t", bash_command="true", pool="Bad")
"""


def places(found, rule):
    return {(each["file"], each["line"]) for each in found if each["rule"] == rule}


def test_files_that_raise_exit_crash_or_hang_leave_the_others_checked(airflow, tmp_path):
    deaf = "\nimport signal, time\nsignal.signal(signal.SIGALRM, signal.SIG_IGN)\ntime.sleep(600)"
    files = {
        "a_raises.py": "\n\nimport not_installed",
        "b_exits.py": "\nraise SystemExit(0)",
        "c_crashes.py": "\nimport os\nos._exit(7)",
        "d_hangs.py": "\nimport time\ntime.sleep(600)",
        "e_deaf.py": deaf,
        "f_syntax.py": "\n\n\ndef (",
        "z_loads.py": MISPOOLED.format("z"),
        "pyproject.toml": "[tool.dag-guardrails]\nparse-timeout = 10",
    }
    found = airflow.findings(".", cwd=airflow.write(tmp_path, files))
    assert places(found, "import-error") == {
        ("a_raises.py", 3),
        ("b_exits.py", 2),
        ("c_crashes.py", None),
        ("d_hangs.py", 3),
        ("e_deaf.py", None),
        ("f_syntax.py", 4),
    }
    assert "No module named 'not_installed'" in found[0]["message"]
    assert "with the code 7" in found[2]["message"]
    assert places(found, "pool-name") == {("z_loads.py", 3)}


def test_a_connection_at_parse_time_is_stopped_and_placed(airflow, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        get = f"requests.get('http://127.0.0.1:{port}')"
        files = {
            "a_direct.py": f"\nimport requests\n{get}",
            "b_caught.py": f"\nimport requests\ntry: {get}\nexcept OSError: pass"
            + MISPOOLED.format("b"),
            "c_helper.py": "\nfrom lib import fetch\nfetch.rows()",
            "lib/fetch.py": "import psycopg2\ndef rows():\n"
            f"    psycopg2.connect(host='127.0.0.1', port={port}, connect_timeout=1)",
            "d_variable.py": "\nVariable.get('region')",
            "e_given.py": "\nVariable.get('given')",
            "f_in_a_task.py": "\nimport requests\nwith DAG('f', schedule=None):\n"
            f"    task(lambda: {get}, task_id='t', pool='api_shop_read')()",
        }
        found = airflow.findings(".", cwd=airflow.write(tmp_path, files), AIRFLOW_VAR_GIVEN="1")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert {(each["rule"], each["file"], each["line"]) for each in found} == {
        ("top-level-network", "a_direct.py", 3),
        ("top-level-network", "b_caught.py", 3),
        ("pool-name", "b_caught.py", 6),
        ("top-level-network", "lib/fetch.py", 3),
        ("top-level-network", "d_variable.py", 2),
    }


def test_ignored_files_imports_and_waivers(airflow, tmp_path):
    files = {
        "dags/.airflowignore": "retired",
        "dags/retired/old.py": "\nraise ValueError",
        "dags/first.py": "\nwith DAG('first', schedule=None) as first:\n"
        "    BashOperator(task_id='t', bash_command='true', pool='Bad')",
        "dags/team/second.py": "\nfrom first import first",
        "dags/waived.py": """
            with DAG("waived", schedule=None):
                # guardrails: allow pool-name for old_* -- The vendor's script names it.
                for name in ("old_1", "old_2", "new"):
                    BashOperator(task_id=name, bash_command="true", pool="Bad")
                "# guardrails: allow pool-name -- A string is no comment."
            """,
    }
    found = airflow.findings("dags", cwd=airflow.write(tmp_path, files))
    assert [(each["file"], each["task_id"]) for each in found] == [
        ("dags/first.py", "t"),
        ("dags/waived.py", "new"),
    ]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_part_of_the_folder_is_checked_as_it_would_be_loaded(airflow, tmp_path):
    files = {
        "pyproject.toml": "[tool.dag-guardrails]\ndags-folder = 'dags'",
        "dags/.airflowignore": "retired",
        "dags/common.py": "x = 1",
        "dags/other.py": "\nraise ValueError",
        "dags/team/retired/old.py": "\nraise ValueError",
        "dags/team/new.py": "\nimport common" + MISPOOLED.format("new"),
    }
    found = airflow.findings("dags/team", cwd=airflow.write(tmp_path, files))
    assert [(each["file"], each["rule"]) for each in found] == [("dags/team/new.py", "pool-name")]


def test_a_first_run_groups_what_repeats_and_warnings_fail_only_if_asked(airflow, tmp_path):
    many = """
        with DAG("many", schedule=None):
            for n in range(300):
                BashOperator(task_id=f"t{n}", bash_command="true")
        """
    lenient = airflow.check(".", cwd=airflow.write(tmp_path, {"many.py": many}))
    assert lenient.returncode == 0
    assert "300  warning  implicit-pool" in lenient.stdout.splitlines()[1]
    assert len(lenient.stdout.splitlines()) == 3
    assert "many.t299" in airflow.check(".", "--show=implicit-pool", cwd=tmp_path).stdout
    test = "import dag_guardrails; dag_guardrails.assert_clean('.', strict=True)"
    assert (
        "AssertionError: dag-guardrails" in airflow.run("python", "-c", test, cwd=tmp_path).stderr
    )


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"helper.py": "\nx = 1"}, "There is no DAG in"),
        ({"a.py": "\n# guardrails: allow pool-name"}, "a.py:2: a waiver needs a rule and a reason"),
        ({"a.py": "\n" + "#" * 2_000_001}, "the limit is 2,000,000"),
    ],
    ids=["no DAG", "no reason", "too large"],
)
def test_what_cannot_be_checked_is_no_pass(airflow, tmp_path, files, words):
    finished = airflow.check(".", cwd=airflow.write(tmp_path, files))
    assert (finished.returncode, finished.stdout) == (2, "")
    assert words in finished.stderr


def test_the_policy_can_come_from_an_entry_point(airflow, tmp_path):
    """As the manual has it, for installations that keep airflow_local_settings.py to themselves."""
    manual = (ROOT / "guardrails" / "README.md").read_text()
    files = {
        "site/our_policy.py": manual.partition("# our_policy.py\n")[2].partition("```")[0],
        "site/pools.json": "{}",
        "site/our_policy-1.dist-info/METADATA": "Name: our-policy\nVersion: 1",
        "site/our_policy-1.dist-info/entry_points.txt": "[airflow.policy]\nours = our_policy",
        "dags/lost.py": MISPOOLED.format("lost"),
    }
    script = "from airflow.models.dagbag import DagBag; print('RESULT', DagBag().import_errors)"
    env = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    folder = airflow.write(tmp_path, files)
    loaded = airflow.run("python", "-c", script, cwd=folder, PYTHONPATH="site", **env)
    assert "missing-pool" in loaded.stdout.partition("RESULT")[2], loaded.stderr


def test_the_policy_refuses_a_dag_and_the_cap_fails_a_task(airflow, tmp_path):
    files = {
        "config/airflow_local_settings.py": "import dag_guardrails\n"
        "dag_policy = dag_guardrails.make_policy(max_expand=100)",
        "dags/large.py": """
            with DAG("large", schedule=None):
                task(lambda a, b: None, task_id="t").expand(a=[1] * 11, b=[1] * 10)
            """,
        "dags/matrix.py": """
            with DAG("matrix", schedule=None):  # guardrails: allow expand-too-large -- Meant.
                task(lambda a, b: None, task_id="t").expand(a=[1] * 11, b=[1] * 10)
            """,
    }
    script = """
import itertools, dag_guardrails
from airflow.models.dagbag import DagBag
bag = DagBag()
print("RESULT", list(bag.dags), list(bag.import_errors.values()), dag_guardrails.capped("ab", 2))
dag_guardrails.capped(itertools.count(), 2)
"""
    home = {"AIRFLOW_HOME": str(tmp_path), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    loaded = airflow.run("python", "-c", script, cwd=airflow.write(tmp_path, files), **home)
    result = loaded.stdout.partition("RESULT ")[2]
    assert result.startswith("['matrix'] ["), loaded.stderr
    assert "AirflowClusterPolicyViolation" in result
    assert "11 (a) × 10 (b) = 110" in result
    assert result.endswith("['a', 'b']\n")
    assert "AirflowFailException: This list has more than 2" in loaded.stderr


def test_airflows_own_examples_load_unless_python_refuses_them_too(airflow, tmp_path):
    [package] = airflow.bin.parent.glob("lib/*/site-packages/airflow")
    folders = [*package.glob("example_dags"), *package.glob("providers/standard/example_dags")]
    found = airflow.findings(*folders, cwd=tmp_path)
    errors = [each for each in found if each["severity"] == "error"]
    assert len(found) > 100
    assert {each["rule"] for each in errors} - {"import-error"} == {
        "sensor-no-timeout",
        # One example waits for a task group that the other DAG does not have.
        "external-task-never-matches",
    }
    for file, _ in places(errors, "import-error"):
        alone = airflow.run("python", file, cwd=tmp_path, AIRFLOW_HOME=str(tmp_path))
        assert alone.returncode != 0
        assert "no such table" not in alone.stderr


def test_the_labs_have_errors_only_where_they_mean_to(airflow, tmp_path):
    if airflow.version != "3.3":
        pytest.skip("The labs are written for Airflow 3.")
    for entry in manifest.entries(ROOT):
        cells = notebooks.code_cells(notebooks.source(entry))
        for cell in cells:
            for dag_id, source in notebooks.dag_sources([cell]).items():
                used = cell.source.partition("\n")[0].partition("--using")[2].split()
                constants = [f"{name} = {notebooks.constant(entry, name)!r}" for name in used]
                answer = "_answer" * (notebooks.ANSWER in cell.metadata)
                file = tmp_path / f"{entry.number}_{dag_id}{answer}.py"
                file.write_text("\n".join([*constants, source]))
    # An answer has the id of its starter.
    (tmp_path / "pyproject.toml").write_text("[tool.dag-guardrails]\nignore = ['duplicate-dag-id']")
    errors, warned = defaultdict(set), defaultdict(set)
    for each in airflow.findings(".", "--extend-select=catchup-flood", cwd=tmp_path):
        found = errors if each["severity"] == "error" else warned
        found[each["rule"]].add(each["file"].removesuffix(".py"))
    assert errors == {
        "import-error": {"00_evening_stock", "08_matrix", "08_nested", "08_capped_users"},
        "sensor-ineffective-timeout": {"07_price_changes", "07_trials"},
        "sensor-no-timeout": {"07_daily_feed", "07_price_changes", "07_trials", "18_report"},
        "expand-too-large": {"14_blast"},
        "expand-unbounded": {
            *("08_announce", "08_blast", "08_newsletter", "08_win_back"),
            "14_shop_report",
        },
        "top-level-network": {"09_reorder", "09_reorder_report"},
        "empty-data-interval": {"16_nightly"},
        "external-task-never-matches": {"18_report"},
    }
    # A rule finds the fault in a lab's starter, and nothing in the answer.
    for rule, starter in [
        ("empty-data-interval", "16_load_payments"),
        ("hidden-failure", "18_morning_report"),
        ("unstable-dag", "19_batches"),
    ]:
        assert (starter in warned[rule], f"{starter}_answer" in warned[rule]) == (True, False)
    assert "16_no_setting" in warned["catchup-flood"]
    assert "18_hourly_load" in warned["unbounded-run"]
