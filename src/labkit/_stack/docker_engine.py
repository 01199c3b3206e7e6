"""Finds Docker and Compose, or says what is wrong with them."""

import re
import shutil
import subprocess

import docker
import docker.errors

from labkit._errors import StackError

OLDEST_COMPOSE = (2, 20)
_INSTALL_COMPOSE = "Install the current Compose plugin: https://docs.docker.com/compose/install/"


def _require_docker() -> None:
    if not shutil.which("docker"):
        raise StackError(
            "Docker is not installed. Install it from https://docs.docker.com/get-docker/"
        )


def connect() -> docker.DockerClient:
    _require_docker()
    try:
        # Asks the engine for its version, so this fails if none answers.
        return docker.from_env()
    except docker.errors.DockerException as error:
        if "Permission denied" in str(error):
            raise StackError(
                "You are not permitted to use Docker's socket. Run "
                "`sudo usermod -aG docker $USER`, then log out and in again."
            ) from None
        raise StackError(
            "Docker is installed but its engine does not answer. "
            "Start Docker Desktop, or run `sudo systemctl start docker`."
        ) from None


def compose_command() -> list[str]:
    """The plugin, or the standalone program where that is the newer."""
    _require_docker()
    found = []
    for command in (["docker", "compose"], ["docker-compose"]):
        if not shutil.which(command[0]):
            continue
        answer = subprocess.run([*command, "version", "--short"], capture_output=True, text=True)
        if answer.returncode != 0:
            continue
        # Some distributions build Compose without a version number. None of those is version 1.
        number = re.match(r"v?(\d+)\.(\d+)", answer.stdout)
        if number is None or (int(number[1]), int(number[2])) >= OLDEST_COMPOSE:
            return command
        found.append(answer.stdout.strip())
    if found:
        needed = ".".join(map(str, OLDEST_COMPOSE))
        raise StackError(
            f"Docker Compose {found[0]} is too old: the stack needs {needed}. {_INSTALL_COMPOSE}"
        )
    raise StackError(f"Docker Compose is not installed. {_INSTALL_COMPOSE}")
