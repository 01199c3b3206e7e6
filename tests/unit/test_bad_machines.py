"""Each way that a machine can be unfit ends in a cause and a cure, not a traceback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import labkit
from labkit._stack import machine
from labkit._stack.stack import Stack
from labkit._stack.workspace import Workspace
from support import labctl

UP = ("up", "--runtime", "compose", "--no-browser")


def assert_explained(result, *phrases):
    assert result.returncode == 1
    assert "Traceback" not in result.stdout
    for phrase in phrases:
        assert phrase in result.stdout


@pytest.fixture
def fake_docker(tmp_path):
    """An environment whose only program is a `docker` with this Compose, and no engine."""

    def make(compose_version):
        program = tmp_path / "docker"
        program.write_text(f"#!/bin/sh\necho {compose_version}\n")
        program.chmod(0o755)
        return {"PATH": str(tmp_path), "DOCKER_HOST": f"unix://{tmp_path}/none"}

    return make


def test_docker_absent(checkout, tmp_path):
    assert_explained(labctl(checkout, *UP, PATH=str(tmp_path)), "not installed", "get-docker")


def test_docker_stopped(checkout, fake_docker):
    assert_explained(labctl(checkout, *UP, **fake_docker("2.40.1")), "does not answer", "Start")


def test_docker_not_permitted(checkout, fake_docker):
    # Root ignores a socket's permissions unless it gives up the capability to.
    prefix = [shutil.which("setpriv"), "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as engine:
        engine.bind(f"{folder}/engine")
        Path(folder, "engine").chmod(0)
        env = fake_docker("2.40.1") | {"DOCKER_HOST": f"unix://{folder}/engine"}
        result = labctl(checkout, *UP, prefix=prefix, **env)
    assert_explained(result, "not permitted", "usermod")


@pytest.mark.parametrize("command", [UP, ("doctor", "--runtime", "compose")])
def test_compose_too_old(checkout, fake_docker, command):
    assert_explained(labctl(checkout, *command, **fake_docker("1.29.2")), "1.29.2 is too old")


def test_neither_runtime_can_start(checkout, fake_docker):
    result = labctl(checkout, "up", **fake_docker("2.40.1"))
    assert_explained(result, "No runtime can start", "Start Docker", "needs Debian 12")


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs the local runtime")
@pytest.mark.parametrize(
    ("probe", "reading", "message"),
    [
        ("psutil.virtual_memory", SimpleNamespace(total=2**30), "1.0 GiB of memory.*larger"),
        ("shutil.disk_usage", SimpleNamespace(free=2**29), "0.5 GiB free.*Free some space"),
    ],
)
def test_too_little_room(checkout, monkeypatch, probe, reading, message):
    monkeypatch.setattr(probe, lambda *_: reading)
    with pytest.raises(labkit.StackError, match=message):
        Stack(Workspace(checkout)).up("local", print)


def test_python_too_old_to_start(checkout):
    pretend = (
        "import sys, runpy; sys.version_info = (3, 8); runpy.run_path('labctl', None, '__main__')"
    )
    result = subprocess.run(
        [sys.executable, "-c", pretend], cwd=checkout, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "needs Python 3.9 or later" in result.stderr


def test_no_supported_python_to_be_had(checkout, tmp_path):
    (tmp_path / "uv").symlink_to(Path(sys.executable).with_name("uv"))
    env = {"PATH": str(tmp_path), "HOME": str(tmp_path), "UV_PYTHON_DOWNLOADS": "never"}
    command = [sys.executable, checkout / "labctl", "up"]
    result = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)
    assert result.returncode == 1
    assert "needs Python 3.11, 3.12 or 3.13" in result.stderr


def test_no_stack_running(checkout, monkeypatch):
    monkeypatch.setenv("LABKIT_HOME", str(checkout))
    with pytest.raises(labkit.StackError, match=r"not running. Run `./labctl up`"):
        labkit.start("tour")
    assert_explained(labctl(checkout, "logs", "scheduler"), "./labctl up")
    status = labctl(checkout, "status", "--json")
    assert status.returncode == 1
    assert json.loads(status.stdout)["services"]["scheduler"] == "stopped"
    assert labctl(checkout, "down").returncode == 0


@pytest.mark.parametrize(("state", "cure"), [("{", "delete it"), ('{"format": 2}', "git pull")])
def test_state_that_cannot_be_read(checkout, state, cure):
    (Stack(Workspace(checkout)).folder / "stack.json").write_text(state)
    assert_explained(labctl(checkout, "status"), "stack.json", cure)


def test_a_port_is_kept_while_free_and_given_up_when_taken():
    first = machine.choose_ports(["web"], {})
    assert machine.choose_ports(["web"], first) == first
    with socket.create_server(("127.0.0.1", first["web"])):
        assert machine.choose_ports(["web"], first) != first
