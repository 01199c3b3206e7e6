"""A drill from a terminal, Airflow's tools there, and how a drill ends."""

import os
import subprocess
import sys

import pytest

import labkit
from labkit._clients.clients import Clients
from labkit._control.stack_lock import StackLock
from labkit._course.drills import catalogue
from labkit._course.drills.variant import Variant
from support import ROOT, eventually, labctl


def run(*arguments, code=0):
    finished = labctl(ROOT, *arguments, COLUMNS="100")
    assert finished.returncode == code, finished.stdout
    return " ".join(finished.stdout.split())


def assert_empty(stack):
    clients = Clients(stack)
    assert stack.changes.read() == {}
    assert clients.metadata.rows("SELECT dag_id FROM dag") == []
    assert clients.metadata.rows("SELECT pool FROM slot_pool") == [{"pool": "default_pool"}]
    assert clients.databases["analytics"].rows("SELECT id FROM loaded_payments") == []
    assert not clients.mocks.gate().live


@pytest.mark.slow(seconds=130)
def test_a_drill_is_solved_from_a_terminal(stack):
    variant = Variant(catalogue.find(ROOT, "kettle"), 7)
    feed, typo = variant.culprit, variant.fill("__TYPO__")
    assert "The morning report is late" in run("drill", "start", "Kettle", "--seed", "7")
    waiting = run("sql", "SELECT DISTINCT dag_id, pool FROM task_instance WHERE state LIKE 'sch%'")
    assert waiting == f"dag_id pool {feed} {typo}"
    assert "only reads" in run("sql", "DELETE FROM dag_run", code=1)
    assert '"name": "inventory_api"' in run("rest", "GET", "/pools")
    assert "404" in run("rest", "GET", "/pools/none", code=1)
    with StackLock(stack, "a check in another terminal").alone():
        log = run("task-log", variant.first, "load")
    assert "INSERT INTO loaded_payments" in log
    assert "::" not in log
    assert "has started" in run("task-log", feed, "look_up", code=1)
    assert "Hint 1 of 3" in run("drill", "hint")

    path = labkit.connect().drill.folder
    file = path / "dags" / f"{feed}.py"
    file.write_text(file.read_text().replace(f'pool="{typo}"', 'pool="inventory_api"'))
    assert "Nothing was checked" in run("drill", "check", code=1)
    (path / "settings.toml").write_text("[scheduler]\ncore.paralelism = 8")
    assert "Did you mean core.parallelism" in run("drill", "deploy", code=1)
    (path / "settings.toml").write_text("")
    run("drill", "deploy")
    assert "Add --yes" in run("airflow", "tasks", "clear", feed, code=1)
    run("airflow", "tasks", "clear", feed, "--yes")
    assert "Passed" in run("drill", "check")
    assert "Hint 2 of 3" in run("drill", "hint")
    run("drill", "stop")
    assert_empty(stack)
    debrief = run("drill", "debrief")
    assert "with 1 check and 1 hint" in debrief
    assert "Lab 01, Pools" in debrief
    assert "has ended" in run("drill", "check", code=1)


@pytest.mark.slow(seconds=60)
@pytest.mark.parametrize("undo", ["stop", "set-up cell"])
def test_a_start_that_was_killed_is_undone(stack, undo):
    labkit.start("pools")
    command = [sys.executable, "-m", "labkit._cli", "drill", "start", "tongs"]
    with subprocess.Popen(command, env=os.environ, stdout=subprocess.DEVNULL) as starting:
        try:
            eventually(lambda: "worker-1" in stack.changes.read())
        finally:
            starting.kill()
    assert "did not finish starting" in run("drill", "check", code=1)
    if undo == "stop":
        run("drill", "stop")
    else:
        labkit.start("pools")
    assert_empty(stack)


@pytest.mark.slow(seconds=30)
def test_stop_leaves_a_lab_alone_that_has_taken_over(stack):
    labkit.connect().drill.start("kettle", seed=1)
    lab = labkit.start("pools")
    assert_empty(stack)
    lab.pools.set("mine", 1)
    assert "No drill is running" in run("drill", "stop")
    assert "mine" in lab.pools.table().index
