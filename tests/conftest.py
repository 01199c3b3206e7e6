import subprocess

import pytest
from hypothesis import settings

import labkit
from labkit._authoring import unattended
from labkit._stack.workspace import Workspace
from rotation import Rotation
from support import ROOT, copy_checkout

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--runtime", default="auto", choices=["auto", "compose", "local"])
    parser.addoption("--rotation", metavar="COMMIT", help="see tests/rotation.py")


def pytest_configure(config):
    if ref := config.getoption("--rotation"):
        config.pluginmanager.register(Rotation(ref, ROOT))


@pytest.fixture(scope="session")
def stack(request):
    """A real stack that is not the learner's, shared by every test that needs one."""
    runtime = request.config.getoption("--runtime")
    with (
        unattended.scratch_stack(Workspace(ROOT), runtime, print) as stack,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("LABKIT_HOME", str(ROOT))
        patch.setenv("LABKIT_STACK", stack.name)
        yield stack


@pytest.fixture
def lab(stack):
    return labkit.start("pools")


@pytest.fixture
def checkout(tmp_path):
    """The course's files in a new place, with no state."""
    return copy_checkout(tmp_path / "course")


@pytest.fixture
def git_status():
    command = ["git", "status", "--porcelain"]
    return lambda root: subprocess.check_output(command, cwd=root, text=True)
