"""What learners do to notebooks, done to real kernels."""

import pytest

from labkit._clients.clients import Clients
from support import eventually

pytestmark = pytest.mark.slow

SET_UP = 'import labkit; lab = labkit.start("pools")'
ENDLESS = """%%dag endless
import time
from airflow.sdk import dag, task

@dag
def endless():
    task(lambda: time.sleep(600), task_id="sleep")()

endless()
"""


def task_states(stack):
    rows = Clients(stack).metadata.rows("SELECT state FROM task_instance")
    return [row["state"] for row in rows]


@pytest.fixture
def busy(stack, open_notebook):
    """A notebook in the middle of a run that would last ten minutes."""
    notebook = open_notebook()
    notebook.ok(SET_UP)
    notebook.ok(ENDLESS)
    notebook.client.execute('lab.run("endless")')
    eventually(lambda: task_states(stack) == ["running"])
    return notebook


def test_a_second_lab_is_refused_until_the_first_is_interrupted(stack, busy, open_notebook):
    second = open_notebook()
    reply, _ = second.run('import labkit; lab = labkit.start("tour")')
    assert reply["ename"] == "StackBusyError"
    assert "busy with lab 01" in reply["evalue"]
    assert len(reply["traceback"]) == 1
    assert task_states(stack) == ["running"]

    busy.kernel.interrupt_kernel()
    assert busy.client.get_shell_msg(timeout=90)["content"]["ename"] == "KeyboardInterrupt"
    assert task_states(stack) == ["failed"]
    assert "default_pool" in busy.ok("lab.pools.table()")

    assert stack.secret("admin") in second.ok('lab = labkit.start("tour"); lab.ui()')
    reply, _ = busy.run('lab.run("endless")')
    assert "lab 00 (tour) has taken over" in reply["evalue"]


def test_a_restarted_kernel_starts_clean(stack, busy):
    busy.kernel.restart_kernel(now=True)
    busy.client.wait_for_ready(timeout=60)
    busy.ok(SET_UP)
    assert task_states(stack) == []
    busy.ok(ENDLESS.replace("600", "0"))
    shown = busy.ok('assert lab.run("endless").state == "success"')
    assert "/dags/endless/runs/manual__" in shown


def test_hints_come_in_steps_and_the_solution_is_the_answer(open_notebook):
    notebook = open_notebook()
    notebook.ok(SET_UP)
    hints = [notebook.ok('lab.hint("protect_the_api")') for _ in range(4)]
    assert ["pool_slots=2" in hint for hint in hints] == [False, False, True, True]
    assert "pool_slots=2" in notebook.ok('lab.solution("protect_the_api")')
    assert "Not attempted" in notebook.ok('lab.check("protect_the_api")')
