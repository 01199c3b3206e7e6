"""A learner's first day, through `./labctl` in a new clone. The tests are steps, in order."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from labkit._stack.services import PUBLISHED, SERVICES
from labkit._stack.stack import Stack
from labkit._stack.workspace import Workspace
from support import ROOT, copy_checkout, eventually, labctl

# These tests share a long set-up, and are too long for the rotation.
pytestmark = pytest.mark.slow(seconds=600)

SMOKE_TEST = "A real task ran and succeeded"
ONE_RUN = """
import labkit
lab = labkit.start("tour")
lab.dag("d", "from airflow.sdk import *\\nwith DAG('d'): task(lambda: 1, task_id='t')()")
print(lab.run("d").state)
"""
ON_AIRFLOW_2 = """
import labkit
lab = labkit.start("tour")
lab.services.configure({"airflow2-scheduler": {}})
imports = "from airflow import DAG; from airflow.decorators import task"
lab.dag("d", imports + "\\nwith DAG('d', schedule=None): task(lambda: 1, task_id='t')()")
print(lab.airflow2.run("d").state)
"""


class Clone:
    def __init__(self, root, runtime):
        self.root, self.runtime = root, runtime
        ours = ("LABKIT_HOME", "LABKIT_STACK", "VIRTUAL_ENV")
        self.env = {name: value for name, value in os.environ.items() if name not in ours}
        # What someone who already works with Airflow may have set.
        self.env |= {"AIRFLOW__CORE__EXECUTOR": "Absent", "AIRFLOW_HOME": "/absent"}
        self.env |= {"PGSERVICE": "absent", "PGOPTIONS": "-c search_path=absent"}

    def begin(self, *command):
        return subprocess.Popen(
            command,
            cwd=self.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell makes a background job, and so its children, deaf to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def begin_up(self):
        return self.begin("./labctl", "up", "--no-browser", "--runtime", self.runtime)

    def run(self, *command, expect=0):
        return finish(self.begin(*command), expect)

    def status(self, expect=0):
        return json.loads(self.run("./labctl", "status", "--json", expect=expect))

    @property
    def stack(self):
        return Stack(Workspace(self.root))

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.cwd().startswith(str(self.root)):
                    found.append(process)
        return found


def finish(process, expect=0):
    output, _ = process.communicate(timeout=900)
    assert process.returncode == expect, output
    assert "Traceback" not in output or expect
    return output


@pytest.fixture(scope="module")
def clone(request, tmp_path_factory):
    root = copy_checkout(tmp_path_factory.mktemp("home") / "Mes cours" / "aérien 空 100%")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--message", "Clone"]):
        subprocess.run([*git, *step], cwd=root, check=True, capture_output=True)
    runtime, _ = Stack(Workspace(ROOT)).choose(request.config.getoption("--runtime"))
    clone = Clone(root.resolve(), runtime.name)
    yield clone
    clone.run("./labctl", "down", "--purge")
    if clone.runtime == "compose":
        image = f"airflow-in-production-{Workspace(clone.root).id}"
        clone.run("docker", "image", "rm", "--force", image)


def test_ctrl_c_during_the_first_migration(clone):
    up = clone.begin_up()

    def migrating():
        assert up.poll() is None, up.stdout.read()
        runtime = clone.stack.find()
        return (
            runtime and runtime.exit_codes().get("migrate", 0) is None and runtime.logs("migrate")
        )

    eventually(migrating, 900)
    os.killpg(up.pid, signal.SIGINT)
    assert "Traceback" not in finish(up, expect=130)


def test_two_ups_at_once_both_succeed(clone):
    outputs = [finish(up) for up in [clone.begin_up(), clone.begin_up()]]
    assert all(SMOKE_TEST in output for output in outputs)
    assert sorted("Starting Postgres" in output for output in outputs) == [False, True]
    assert clone.status()["services"] == dict.fromkeys(SERVICES, "healthy")
    assert "No problems found" in clone.run("./labctl", "doctor")
    assert "Starting the scheduler" in clone.run("./labctl", "logs", "scheduler")


def test_jupyter_serves_the_workbook_only_with_its_token(clone):
    base, token = re.search(
        r"(http\S+)/lab/\S+token=(\w+)", clone.run("./labctl", "status")
    ).groups()
    url = f"{base}/api/contents/workbook/00_tour.ipynb"
    assert httpx.get(url, trust_env=False).status_code == 403
    assert httpx.get(url, params={"token": token}, trust_env=False).json()["type"] == "notebook"


def test_everything_listens_on_loopback_only(clone):
    addresses = {
        connection.laddr.ip
        for process in clone.processes()
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    if clone.runtime == "compose":
        project = f"labkit-{Workspace(clone.root).id}-main"
        ports = clone.run("docker", "ps", "--filter", f"name={project}", "--format", "{{.Ports}}")
        published = re.findall(r"(\S+):\d+->", ports)
        assert len(published) == len(PUBLISHED)
        addresses |= set(published)
    assert addresses == {"127.0.0.1"}


def test_up_after_sigkill_and_with_its_port_taken(clone):
    (clone.root / "workbook" / "01_pools.ipynb").write_text("my work")
    port = urlsplit(clone.status()["airflow_url"]).port
    runtime = clone.stack.runtime
    # On local, only the main processes: their workers live on as orphans, which is the hard case.
    scheduler = psutil.Process(runtime.host_pid("scheduler"))
    orphans = [scheduler, *scheduler.children(recursive=True)]
    if clone.runtime == "compose":
        for service in SERVICES:
            runtime.kill(service)
    else:
        [supervisor] = [p for p in clone.processes() if "supervisor.supervisord" in p.cmdline()]
        for process in [*supervisor.children(), supervisor]:
            process.kill()
    assert not clone.status(expect=1)["healthy"]

    def take_port():
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", port))

    with eventually(take_port):
        assert SMOKE_TEST in finish(clone.begin_up())
    assert urlsplit(clone.status()["airflow_url"]).port != port
    assert not any(each.is_running() and each.status() != "zombie" for each in orphans)
    assert clone.run(".venv/bin/python", "-c", ONE_RUN) == "success\n"


def test_a_copy_of_the_checkout_leaves_the_original_running(clone, checkout):
    skipped = shutil.ignore_patterns("*-venv", "uv", "postgres", "replica", "airflow")
    shutil.copytree(clone.root / ".labkit", checkout / ".labkit", ignore=skipped, symlinks=True)
    assert labctl(checkout, "down").returncode == 0
    assert clone.status()["healthy"]
    assert clone.status()["jupyter_url"]


def test_up_after_the_checkout_is_renamed_while_it_runs(clone):
    before = Workspace(clone.root).id
    clone.root = clone.root.rename(clone.root.with_name("renamed 50% off"))
    assert "was moved from" in clone.run("./labctl", "doctor", expect=1)

    assert SMOKE_TEST in finish(clone.begin_up())

    assert "No problems found" in clone.run("./labctl", "doctor")
    test_jupyter_serves_the_workbook_only_with_its_token(clone)
    if clone.runtime == "compose":
        assert before not in clone.run("docker", "ps", "--all", "--format={{.Names}}")
        assert before not in clone.run("docker", "volume", "ls")
        clone.run("docker", "image", "rm", f"airflow-in-production-{before}")


def test_airflow_2_runs_under_this_path(clone):
    if clone.runtime != "local":
        pytest.skip("containers never see the path")
    assert clone.run(".venv/bin/python", "-c", ON_AIRFLOW_2).endswith("success\n")


def test_down_leaves_nothing_running_and_keeps_the_work(clone, git_status):
    clone.run("./labctl", "down")
    assert clone.processes() == []
    assert clone.stack.find() is None
    assert (clone.root / "workbook" / "01_pools.ipynb").read_text() == "my work"
    assert git_status(clone.root) == ""


def test_notebooks_find_the_stack_of_a_plain_compose_up(clone):
    if clone.runtime != "compose":
        pytest.skip("needs Docker")
    # Its own names, to keep clear of a plain stack that the user may have.
    name = f"plain-{Workspace(clone.root).id}"
    clone.env |= {"COMPOSE_PROJECT_NAME": name, "LABKIT_IMAGE": name}
    # Compose cannot work in a folder with a % in its path, but it can be pointed at one.
    compose = ("env", "--chdir=/", "docker", "compose", "--file", clone.root / "compose.yaml")
    try:
        clone.run(*compose, "up", "--wait")
        assert clone.run(".venv/bin/python", "-c", ONE_RUN) == "success\n"
        clone.run("./labctl", "down", "--purge")
        assert clone.run(*compose, "ps", "--all", "--quiet") == ""
    finally:
        clone.run(*compose, "down", "--volumes", "--rmi", "all")
