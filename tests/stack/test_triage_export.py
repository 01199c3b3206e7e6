"""`dag-triage export` on both Airflows, as a Viewer."""

import json
import os
import signal
import subprocess
import sys

import httpx
import pytest

import labkit
from histories import of_type
from sites import Site, dag_triage
from support import eventually

SECRET = "do-not-export-this"
DAGS = f"""
class Flaky(BaseOperator):
    template_fields = ("text",)
    text = "{SECRET} {{{{ ds }}}}"

    def execute(self, context):
        assert context["ti"].try_number > 1
        return "{SECRET}"

class Nap(BaseOperator):
    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(timedelta(seconds=4)), method_name="wake")

    def wake(self, context, event=None): ...

with DAG("night", params={{"key": "{SECRET}"}}, doc_md="{SECRET}", max_active_tasks=7):
    flaky = Flaky(task_id="flaky", retries=1, retry_delay=timedelta(seconds=1), pool="db")
    flaky >> Sleep.partial(task_id="load", pool="db", pool_slots=2).expand(seconds=[2, 2])
    Nap(task_id="nap")

with DAG("endless"):
    Sleep(task_id="hang")
"""
EMPTY = """
from airflow.providers.standard.operators.empty import EmptyOperator
with DAG("many", max_active_runs=100):
    EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")
"""


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def await_expiry_of_earlier_tokens(site):
    login = {"username": "viewer", "password": site.viewer["DAG_TRIAGE_PASSWORD"]}
    with httpx.Client(base_url=site.url, trust_env=False, timeout=60) as http:
        token = http.post("/auth/token", json=login).json()["access_token"]
        headers = {"Authorization": f"Bearer {token}"}
        eventually(lambda: http.get("/api/v2/pools", headers=headers).status_code in (401, 403))


def finished(site, count):
    query = "SELECT count(*) FROM dag_run WHERE state = 'success'"
    eventually(lambda: site.sql(query)["count"][0] == count, 120)


@pytest.mark.slow(seconds=100)
@pytest.mark.parametrize("major", [3, 2])
def test_an_export_has_every_try_and_no_secret(stack, tmp_path, major):
    site = Site(labkit.start(), stack, major, {"airflow2-triggerer": {}} if major == 2 else {})
    site.write("dags.py", DAGS, "night", "endless")
    site.pool("db", 2)
    site.trigger("night", conf={"key": SECRET}, note=SECRET)
    site.trigger("endless")
    finished(site, 1)

    file = tmp_path / "history.jsonl"
    done = dag_triage("export", "--since=1h", f"--output={file}", **site.viewer)
    assert done.returncode == 0, done.stderr
    assert "Runs: 2. Tries: 6." in done.stdout
    assert SECRET not in file.read_text()
    assert site.viewer["DAG_TRIAGE_PASSWORD"] not in file.read_text()
    lines = lines_of(file)
    assert sorted((each["task_id"], each["state"]) for each in of_type(lines, "try")) == [
        ("flaky", "failed"),
        ("flaky", "success"),
        ("hang", "running"),
        *[("load", "success")] * 2,
        ("nap", "success"),
    ]
    [night] = of_type(lines, "dag", dag_id="night")
    assert (night["max_active_tasks"], night["tasks"]["flaky"]["downstream"]) == (7, ["load"])

    usage = json.loads(dag_triage("pools", str(file), "--format=json").stdout)
    pools = {each["name"]: each for each in usage["pools"]}
    assert (pools["db"]["slots"], pools["db"]["peak"], pools["db"]["tries"]) == (2, 2, 4)
    assert pools["db"]["wait"]["longest"] >= 2
    assert (pools["db"]["uncertain_tries"], pools["default_pool"]["uncertain_tries"]) == (0, 1)
    replayed = dag_triage("replay", str(file), "--format=json")
    assert [each["dag_id"] for each in json.loads(replayed.stdout)["runs"]] == ["night"]


@pytest.mark.slow(seconds=90)
def test_an_export_continues_after_an_interrupt_and_a_cut_and_outlives_its_token(stack, tmp_path):
    short_tokens = {"api-server-2": {"api_auth.jwt_expiration_time": 4, "api_auth.jwt_leeway": 0}}
    site = Site(labkit.start(), stack, 3, short_tokens)
    site.write("dags.py", EMPTY, "many")
    for number in range(120):
        site.trigger("many", f"run_{number}", None)
    finished(site, 120)
    file, part = tmp_path / "history.jsonl", tmp_path / "history.jsonl.part"
    arguments = ["export", "--since=1h", f"--output={file}"]

    def start():
        command = [sys.executable, "-m", "dag_triage", *arguments]
        return subprocess.Popen(
            command, env=os.environ | site.viewer, stderr=subprocess.PIPE, text=True
        )

    def await_runs(more_than):
        eventually(lambda: part.exists() and part.read_text().count('"type": "run"') > more_than)

    with start() as first:
        await_runs(0)
        first.send_signal(signal.SIGINT)
        assert "Run the same command again" in first.communicate(timeout=60)[1]
    assert (first.returncode, file.exists()) == (130, False)
    other = dag_triage(*arguments, "--since=2h", **site.viewer)
    assert (other.returncode, "unfinished export" in other.stderr) == (2, True)
    # As a kill in the middle of a line leaves it.
    part.write_bytes(part.read_bytes()[:-20])

    before = part.read_text().count('"type": "run"')
    with start() as second:
        await_runs(before)
        second.send_signal(signal.SIGSTOP)
        assert not file.exists()
        await_expiry_of_earlier_tokens(site)
        second.send_signal(signal.SIGCONT)
        assert "Continuing the export" in second.communicate(timeout=120)[1]
    assert (second.returncode, part.exists()) == (0, False)
    resumed = lines_of(file)

    assert dag_triage(*arguments, **site.viewer).returncode == 0
    assert resumed[1:] == lines_of(file)[1:]
    assert len(of_type(resumed, "try")) == 240
    assert lines_of(tmp_path / "history.jsonl.old") == resumed
