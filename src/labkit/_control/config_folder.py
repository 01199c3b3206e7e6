"""`$AIRFLOW_HOME/config`, which is on the Python path of every Airflow service."""

import hashlib
from collections.abc import Collection, Mapping

from labkit._clients.clients import Clients
from labkit._control import commands, reconfigure, stack_files
from labkit._control.reconfigure import CONFIG_FOLDER, CONFIG_MARK, Plan


def marked(plan: Plan, readers: Collection[str], files: Mapping[str, str]) -> Plan:
    """The plan, changed so that `readers` restart unless they started with these files."""
    digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()
    return {**plan, **{name: {**plan.get(name, {}), CONFIG_MARK: digest} for name in readers}}


def install(clients: Clients, plan: Plan, *parts: Mapping[str, str]) -> None:
    """Replace the folder's files, and launch a plan from `marked`.

    Each part is sent separately, so each may have the largest size that can be sent.
    """
    stack = clients.stack
    # Noted first, so that the next set-up cell knows to delete the folder.
    for name in reconfigure.outdated(clients, plan):
        if CONFIG_MARK in plan.get(name, {}):
            stack.changes.note(name, plan[name], ready=False)
    reconfigure.halt(clients, plan)
    stack_files.delete(stack, CONFIG_FOLDER)
    for files in parts:
        stack_files.write_many(stack, CONFIG_FOLDER, files)
    commands.run(stack, stack_files.HOST, ["ln", "-sfn", f"../{CONFIG_FOLDER}", "airflow/config"])
    reconfigure.launch(clients, plan)
