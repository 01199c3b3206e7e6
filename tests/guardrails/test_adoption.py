"""The first run on a grown repository, and the runs after it."""

import json
import os
import re
import subprocess

import pytest
from uv import find_uv_bin

from support import ROOT

pytestmark = pytest.mark.slow

FINE = """
with DAG("{}", schedule=None):
    BashOperator(task_id="t", bash_command="true", pool="api_shop_read")
"""
ENDLESS = "HttpSensor(task_id={!r}, endpoint='/', mode='reschedule', pool='api_shop_read')"
PRE_COMMIT = "pre-commit==4.3.0"


def test_an_import_that_works_in_production_gets_the_setting_that_makes_it_work(airflow, tmp_path):
    files = {
        "lib/shared.py": "X = 1",
        "plugins/hooks/shop.py": "X = 1",
        "dags/root.py": "\nfrom lib.shared import X" + FINE.format("root"),
        "dags/plugin.py": "\nfrom hooks.shop import X" + FINE.format("plugin"),
        "dags/executor.py": FINE.format("executor").replace("pool=", "executor='ours', pool="),
        "dags/typo.py": "\nimport lib.shraed",
    }
    folder = airflow.write(tmp_path, files)
    advice = {each["file"]: each["message"] for each in airflow.findings("dags", cwd=folder)}
    assert 'python-path = ["."]' in advice["dags/root.py"]
    assert 'plugins-folder = "plugins"' in advice["dags/plugin.py"]
    assert "AIRFLOW__CORE__EXECUTOR" in advice["dags/executor.py"]
    assert not any("Correct it" in message for message in advice.values())

    settings = "[tool.dag-guardrails]\npython-path = ['.']\nplugins-folder = 'plugins'"
    airflow.write(folder, {"pyproject.toml": settings})
    executors = "ours:airflow.executors.local_executor.LocalExecutor"
    [left] = airflow.findings(".", cwd=folder / "dags", AIRFLOW__CORE__EXECUTOR=executors)
    assert left["file"] == "typo.py"
    assert "correct the import" in left["message"]
    assert left["subject"] == "ModuleNotFoundError: lib.shraed"


def test_airflows_own_exports_load_the_dags_and_each_read_is_still_reported(airflow, tmp_path):
    files = {
        "dags/.airflowignore": "options.py",
        "dags/options.py": """
            def read(key, **options): return Variable.get(key, **options)
            SITES = read("sites", deserialize_json=True)
            TEAM = read("team")
            """,
        "dags/sites.py": f"""
            from options import SITES, TEAM, read
            shop = BaseHook.get_connection("shop")
            assert (TEAM, read("size"), shop.port, shop.password) == ("café", "4", 81, "s3cret!")
            assert shop.extra_dejson["region"] == "eu"
            for site in SITES:
                with DAG(site, schedule=None): {ENDLESS.format("wait")}
            """,
        "dags/leaks.py": "\nint(BaseHook.get_connection('shop').password)",
    }
    folder = airflow.write(tmp_path, files)
    script = """
from airflow.__main__ import main
import shlex, sys
for command in [
    "db migrate",
    "variables set sites '[\\"eu\\", \\"us\\"]'",
    "variables set team café --description Ours",
    "variables set size 4",
    "connections add shop --conn-uri 'http://me:s3cret!@shop.example:81?region=eu'",
    "variables export variables.json",
    *(f"connections export connections.{kind}" for kind in ("json", "yaml", "env")),
]:
    sys.argv = ["airflow", *shlex.split(command)]
    main()
"""
    home = {"AIRFLOW_HOME": str(tmp_path / "home"), "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    exported = airflow.run("python", "-c", script, cwd=folder, **home)
    assert exported.returncode == 0, exported.stderr
    airflow.write(folder, {"pyproject.toml": "[tool.dag-guardrails]\nignore = ['unstable-dag']"})

    for kind in ("json", "yaml", "env"):
        options = ["--variables=variables.json", f"--connections=connections.{kind}"]
        report = airflow.report("dags", *options, cwd=folder, AIRFLOW_VAR_TEAM="a stand-in")
        reads = {
            (each["subject"].split()[-1], each["file"], each["line"], *each["related"].values())
            if each["related"]
            else (each["subject"].split()[-1], each["file"], each["line"])
            for each in report["findings"]
            if each["rule"] == "top-level-network"
        }
        assert reads == {
            ("sites", "dags/options.py", 3, "read at", "dags/options.py", 2),
            ("team", "dags/options.py", 4, "read at", "dags/options.py", 2),
            ("size", "dags/options.py", 2, "called from", "dags/sites.py", 4),
            ("shop", "dags/sites.py", 3),
            ("shop", "dags/leaks.py", 2),
        }
        assert {f["dag_id"] for f in report["findings"] if f["task_id"]} == {"eu", "us"}
        assert (report["failed_files"], report["fallback_files"]) == (["dags/leaks.py"], [])
        assert "with base 10: '***'" in json.dumps(report)
        assert "s3cret" not in json.dumps(report)


def test_a_finding_in_a_factory_names_the_line_to_edit_and_the_caller(airflow, tmp_path):
    files = {
        "pyproject.toml": "[tool.dag-guardrails]\npython-path = ['lib']\n"
        "[tool.dag-guardrails.pools]\napi_shop_read = 4",
        "lib/makers.py": f"""
            class Ours(HttpSensor):
                def __init__(self, **options): super().__init__(**options)
            def waiter(): return {ENDLESS.format("wait").replace("HttpSensor", "Ours")}
            """,
        "dags/a.py": "\nfrom makers import waiter\nwith DAG('a', schedule=None):\n    waiter()",
    }
    finished = airflow.check("dags", cwd=airflow.write(tmp_path, files))
    assert finished.stdout.endswith("\n    dags/a.py:4  a.wait  (made at lib/makers.py:4)\n")
    assert "No pools are declared" not in finished.stdout


def test_an_exception_of_several_lines_is_named_by_its_first(airflow, tmp_path):
    files = {"a.py": "\nraise ValueError('1 validation error\\ncpu\\n  Use a string')"}
    [finding] = airflow.findings(".", cwd=airflow.write(tmp_path, files))
    assert finding["subject"] == "ValueError"
    assert "fails with `ValueError: 1 validation error`" in finding["message"]


def test_a_sub_dag_is_not_a_sensor(airflow, tmp_path):
    if airflow.version == "3.3":
        pytest.skip("Airflow 3 has no sub-DAGs.")
    text = """
        from airflow.operators.subdag import SubDagOperator
        options = {"schedule": None, "default_args": {"pool": "api_shop_read"}}
        with DAG("outer", **options):
            SubDagOperator(task_id="part", subdag=DAG("outer.part", auto_register=False, **options))
        """
    report = airflow.report(".", cwd=airflow.write(tmp_path, {"a.py": text}))
    assert (report["findings"], report["dags"]) == ([], 2)


def test_a_baseline_survives_moves_and_hides_nothing_new(airflow, tmp_path):
    def dag(name, *tasks):
        body = "".join(f"\n    {ENDLESS.format(each)}" for each in tasks)
        return f"\nwith DAG({name!r}, schedule=None):{body}"

    def check(*arguments):
        return airflow.report(*arguments, "--baseline", "ci/accepted.json", cwd=tmp_path)

    def named(entries):
        return sorted((each["rule"], each["task_id"] or each["subject"]) for each in entries)

    read = "\nVariable.get('team', 'ours')"
    files = {
        "pyproject.toml": "[tool.dag-guardrails]\nignore = ['unstable-dag']",
        "ci/README": "",
        "dags/a.py": dag("a", "kept", "fixed"),
        "dags/reads.py": read + FINE.format("reads"),
        "dags/team/b.py": dag("b", "other"),
    }
    airflow.write(tmp_path, files)
    first = check("dags", "--update-baseline")
    assert (first["ok"], first["baseline"]["added"]) == (True, 4)

    (tmp_path / "dags" / "a.py").unlink()
    changes = {
        "dags/moved.py": "\n\n\n" + dag("a", "new", "kept"),
        "dags/reads.py": f"\n\n{read}\nundefined",
    }
    airflow.write(tmp_path, changes)
    later = check("dags")
    assert named(later["findings"]) == [("import-error", "NameError"), ("sensor-no-timeout", "new")]
    assert named(later["baseline"]["stale"]) == [("sensor-no-timeout", "fixed")]
    assert later["baseline"]["accepted"] == 3

    # A check of one part says nothing about the rest, and an update keeps the rest.
    before = (tmp_path / "ci" / "accepted.json").read_text()
    assert check("dags/team", "--update-baseline")["baseline"]["removed"] == 0
    assert (tmp_path / "ci" / "accepted.json").read_text() == before


@pytest.mark.slow(seconds=60)
def test_the_real_pre_commit_runs_the_hook(airflow, tmp_path):
    if airflow.version != "3.3":
        pytest.skip("The hook is the same on each Airflow.")
    env = {k: v for k, v in os.environ.items() if not k.startswith(("AIRFLOW", "PYTHON", "GIT_"))}
    env |= {"PATH": f"{airflow.bin}:{env['PATH']}", "PRE_COMMIT_HOME": str(tmp_path / "cache")}

    def run(*command, cwd):
        return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)

    def commit(folder):
        run("git", "add", "--all", cwd=folder)
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        return run("git", *author, "commit", "--message", "A change", cwd=folder)

    hooks = {".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_text()}
    course = airflow.write(tmp_path / "course", hooks)
    run("git", "init", cwd=course)
    commit(course)
    manual = (ROOT / "guardrails" / "README.md").read_text()
    config = manual.partition("# .pre-commit-config.yaml\n")[2].partition("```")[0]
    config = re.sub(r"repo: .*", f"repo: {course}", config)
    head = run("git", "rev-parse", "HEAD", cwd=course).stdout.strip()
    files = {
        ".pre-commit-config.yaml": re.sub(r"rev: .*", f"rev: '{head}'", config),
        "pyproject.toml": "[tool.dag-guardrails.pools]\napi_shop_read = 4",
        "dags/a.py": FINE.format("a"),
    }
    ours = airflow.write(tmp_path / "ours", files)
    run("git", "init", cwd=ours)
    installed = run(find_uv_bin(), "tool", "run", PRE_COMMIT, "install", cwd=ours)
    assert installed.returncode == 0, installed.stderr

    assert (passed := commit(ours)).returncode == 0, passed.stderr
    airflow.write(ours, {"pyproject.toml": "[tool.dag-guardrails.pools]\napi_shop_write = 4"})
    refused = commit(ours)
    assert refused.returncode == 1
    assert "error: missing-pool" in refused.stderr
