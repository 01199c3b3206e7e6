"""Runs dag-triage as a learner would at work: from outside, with only an address and a sign-in."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from dag_triage.sources import access
from labkit._clients.clients import Clients
from labkit._control import commands
from labkit._control.live_output import is_being_stored
from labkit._errors import LabError
from labkit._stack.stack import MAIN, Stack

VIEWER = "viewer"
_PROGRAM = "dag-triage"
#: A stored notebook is read where this stack does not run.
_STORED_ADDRESS = "http://YOUR_AIRFLOW"
#: The width of a notebook's output.
_COLUMNS = "110"
_LEARNERS_FOLDER = "workbook/history"


def folder(stack: Stack) -> Path:
    """Where the command runs. Only the learner's own stack may leave files in their workbook."""
    path = (
        stack.workspace.root / _LEARNERS_FOLDER if _is_learners(stack) else stack.folder / "history"
    )
    path.mkdir(parents=True, exist_ok=True)
    return path


def prepare_folder(stack: Stack, histories: Sequence[Path]) -> None:
    """Copy a lab's histories there. A learner's other files stay, and an unattended run's go."""
    if not _is_learners(stack):
        shutil.rmtree(folder(stack))
    for each in histories:
        shutil.copyfile(each, folder(stack) / each.name)


def _is_learners(stack: Stack) -> bool:
    return stack.name == MAIN and not is_being_stored()


def run(clients: Clients, command: str) -> subprocess.CompletedProcess[str]:
    program, *arguments = commands.words(command)
    if program != _PROGRAM:
        raise LabError(f"lab.triage takes a command like '{_PROGRAM} why'.")
    if any(each.partition("=")[0] == "--url" for each in arguments):
        raise LabError("lab.triage reads only this stack. For another Airflow, use a terminal.")
    url = f"http://127.0.0.1:{clients.stack.runtime.port('api-server')}"
    # A kernel sets FORCE_COLOR, and the learner may have a sign-in for their own Airflow.
    unwanted = ("DAG_TRIAGE_", "FORCE_COLOR", "CLICOLOR")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)} | {
        access.URL: url,
        access.USERNAME: VIEWER,
        access.PASSWORD: clients.stack.secret(VIEWER),
        "COLUMNS": _COLUMNS,
    }
    finished = subprocess.run(
        [sys.executable, "-P", "-m", "dag_triage", *arguments],
        cwd=folder(clients.stack),
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    # In a seat, the browser reaches Airflow at another address.
    shown = _STORED_ADDRESS if is_being_stored() else clients.airflow.page()
    output = finished.stdout.replace(url, shown).strip()
    return subprocess.CompletedProcess(command, finished.returncode, output)
