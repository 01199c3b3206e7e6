"""Installs each Airflow of the local runtime in an environment of its own."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from labkit._stack.runtime import Report
from labkit._stack.steps import run_step
from labkit._stack.workspace import StateFile, Workspace


class Environment(NamedTuple):
    title: str
    folder: str
    lock: str
    python: str

    def bin(self, workspace: Workspace) -> Path:
        return workspace.state / self.folder / "bin"


# From 3.14 Python no longer forks by default, and the labs describe forked workers.
AIRFLOW = Environment("Airflow", "airflow-venv", "requirements.txt", ">=3.11,<3.14")
AIRFLOW2 = Environment("Airflow 2", "airflow2-venv", "airflow2/requirements.txt", ">=3.11,<3.13")


def install_airflow(workspace: Workspace, airflow: Environment, report: Report) -> None:
    lock, folder = workspace.root / "docker" / airflow.lock, airflow.bin(workspace).parent
    record = StateFile(folder / "installed.json")
    wanted = hashlib.sha256(lock.read_bytes()).hexdigest()
    if record.read().get("fingerprint") == wanted and (folder / "bin" / "python").exists():
        return
    report(f"Installing {airflow.title} in a separate environment")
    # Debian's interpreter first, as in the image.
    env = {**os.environ, "PATH": f"/usr/bin:{os.environ['PATH']}", "UV_PYTHON_PREFERENCE": "system"}
    for arguments in (
        [
            "venv",
            "--clear",
            "--relocatable",
            "--no-project",
            "--python",
            airflow.python,
            str(folder),
        ],
        ["pip", "sync", "--compile-bytecode", "--python", str(folder), str(lock)],
    ):
        log = workspace.state / "airflow-install.log"
        command = [find_uv_bin(), *arguments]
        run_step(command, doing="Installing Airflow", log=log, env=env)
    record.update(fingerprint=wanted)
