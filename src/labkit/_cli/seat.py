"""What a seat's container runs. Private to seat/Dockerfile."""

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator

import psutil

from labkit._cli import operating
from labkit._cli.console import RuntimeChoice, out, report
from labkit._cli.jupyter import Jupyter
from labkit._course import workbook
from labkit._errors import LabError
from labkit._stack import machine
from labkit._stack.stack import Stack
from labkit._stack.workspace import Workspace


def seat(install: bool = False) -> None:
    """Serve the course until JupyterLab ends, or with --install only install it."""
    workspace = Workspace.find()
    if install:
        runtime = Stack(workspace).runtimes["local"]
        runtime.install(report)
        runtime.install_airflow2(report)
        return
    _check_workbook(workspace)
    with _reachable_from_docker("jupyter"), _reachable_from_docker("api-server"):
        try:
            # Ctrl-C and `docker stop` are how a seat is meant to end.
            with contextlib.suppress(KeyboardInterrupt):
                operating.up(RuntimeChoice.local, browser=False)
                out.print("In a seat, Ctrl-C or `docker stop` does the same.")
                Jupyter(workspace).daemon.wait()
        finally:
            operating.down()


def _check_workbook(workspace: Workspace) -> None:
    folder = workspace.root / workbook.FOLDER
    fix = f"`--volume airflow-workbook:{folder}`"
    if not os.access(folder, os.W_OK):
        raise LabError(
            f"User {os.getuid()} cannot write to {folder}. "
            f"Give the folder that you mounted to that user, or use a named volume: {fix}."
        )
    if not folder.is_mount():
        raise LabError(
            f"Your work would be lost with this container. Add {fix} to `docker run`, "
            "before the name of the image."
        )


@contextlib.contextmanager
def _reachable_from_docker(service: str) -> Iterator[None]:
    """A published port leads to the container's own address, and the services are on loopback."""
    variable = machine.port_variable(service)
    if (port := machine.asked_port(service)) is None:
        raise LabError(f"In a seat, {variable} must be a port from 1 to 65535.")
    listen = f"TCP-LISTEN:{port},fork,reuseaddr,backlog=64"
    relays = [
        subprocess.Popen(
            ["socat", f"{listen},bind={each.address}", f"TCP:127.0.0.1:{port}"],
            # It would report each request that comes before the service is up.
            stderr=subprocess.DEVNULL,
        )
        for addresses in psutil.net_if_addrs().values()
        for each in addresses
        if each.family == socket.AF_INET and not each.address.startswith("127.")
    ]
    try:
        yield
    finally:
        for relay in relays:
            relay.terminate()
