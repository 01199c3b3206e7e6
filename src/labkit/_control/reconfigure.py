"""Changes the services from their current state to the state that a lab asks for."""

import json
from collections.abc import Mapping
from datetime import datetime
from html import escape

from filelock import FileLock

from labkit._clients.clients import Clients
from labkit._control import executors, stack_files
from labkit._control.live_output import LiveLine
from labkit._errors import StackError
from labkit._polling import ticks
from labkit._stack.changes import Settings
from labkit._stack.services import AIRFLOW2, EXTRAS, TABLE
from labkit._stack.stack import taking_turns
from labkit._stack.steps import last_lines

START_SECONDS = 180
#: The extras that are wanted, and the other services that have settings of their own.
Plan = Mapping[str, Settings]
#: The folder that `$AIRFLOW_HOME/config` links to. Each start of the stack empties `lab`.
CONFIG_FOLDER = "lab/config"
#: Among the settings of a service that was started with that folder. Airflow is not given it.
CONFIG_MARK = "config"


def outdated(clients: Clients, plan: Plan) -> list[str]:
    """The services that have to be stopped, started, or both."""
    changes, codes = clients.stack.changes, clients.stack.runtime.exit_codes()
    fine = {name: each for name, each in changes.running().items() if codes.get(name, 0) is None}
    return [
        name
        for name in {**changes.read(), **plan}
        if name not in fine or fine[name] != plan.get(name)
    ]


def halt(clients: Clients, plan: Plan) -> None:
    """Kill whatever does not fit the plan."""
    changes, runtime = clients.stack.changes, clients.stack.runtime
    names = outdated(clients, plan)
    for name in names:
        changes.note(name, changes.settings(name), ready=False)
    for name in names:
        (runtime.remove if name in EXTRAS else runtime.kill)(name)
    if any(CONFIG_MARK in set(changes.settings(n)) - set(plan.get(n, {})) for n in names):
        stack_files.delete(clients.stack, CONFIG_FOLDER)
    if set(names) & set(AIRFLOW2) and not set(plan) & set(AIRFLOW2):
        executors.brief_the_gate(clients)
        clients.server.administer("DROP DATABASE IF EXISTS airflow2 WITH (FORCE)")
        clients.disconnect()
    changes.forget(*(name for name in names if name in EXTRAS))


def launch(clients: Clients, plan: Plan) -> None:
    """Make the services fit the plan, and return when they work."""
    halt(clients, plan)
    stack, line = clients.stack, LiveLine()
    names, since = outdated(clients, plan), clients.metadata.now()

    def report(text: str) -> None:
        line.show(f"{escape(text)}…")

    if set(names) & set(AIRFLOW2):
        with taking_turns(FileLock(stack.workspace.state / "install.lock"), report, "an install"):
            stack.runtime.install_airflow2(report)
    for name in names:
        report(f"Starting {', '.join(names)}")
        stack.changes.note(name, plan.get(name, {}), ready=False)
        stack_files.write(stack, f"lab/{name}.json", json.dumps(plan.get(name, {})))
        if name not in EXTRAS:
            stack.runtime.revive(name)
    for image in (set(EXTRAS) - set(AIRFLOW2), set(AIRFLOW2)):
        if extras := [name for name in names if name in image]:
            stack.runtime.add(extras)
    for name in names:
        _await_ready(clients, name, since)
        if name in plan:
            stack.changes.note(name, plan[name], ready=True)
        else:
            stack.changes.forget(name)
    if names:
        line.show(f"Started {', '.join(names)}.")
    executors.brief_the_gate(clients)


def _await_ready(clients: Clients, name: str, since: datetime) -> None:
    runtime, problem = clients.stack.runtime, f"was not ready after {START_SECONDS} s"
    job = "SELECT id FROM job WHERE hostname = %s AND start_date > %s"
    for _ in ticks(START_SECONDS, every=0.25):
        if runtime.exit_codes().get(name, 0) is not None:
            problem = "stopped as it was starting"
            break
        if ready_line := TABLE[name].ready_line:
            if ready_line in runtime.logs(name):
                return
        elif clients.metadata.rows(job, [f"{name}.localhost", since]):
            return
    raise StackError(
        f"The {name} service {problem}. Its log ends:\n{last_lines(runtime.logs(name), 8)}\n"
        "Correct its settings, or restore all services with `lab.services.configure({})`."
    )
