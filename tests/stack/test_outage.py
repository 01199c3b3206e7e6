import threading

import pytest

import labkit
from labkit._control import smoke_test
from labkit._stack.stack import Stack
from support import define_lookups


@pytest.fixture
def restart_afterwards(stack):
    yield
    again = Stack(stack.workspace, stack.name)
    again.up(stack.runtime.name, print)
    smoke_test.run_one_task(again, fresh=True)


@pytest.mark.slow(seconds=60)
@pytest.mark.parametrize("service", ["scheduler", "postgres"])
def test_a_service_that_dies_during_a_run_is_named(stack, lab, service, restart_afterwards):
    define_lookups(lab, 40, dag_options="max_active_tasks=1")
    run = lab.trigger("lookups")
    threading.Thread(target=stack.runtime.kill, args=[service]).start()
    with pytest.raises(labkit.StackError, match=rf"(?s){service} service was killed.*labctl up"):
        run.wait()
    assert stack.health()[service] == "stopped"
    with pytest.raises(labkit.StackError, match=service):
        labkit.start("tour")
