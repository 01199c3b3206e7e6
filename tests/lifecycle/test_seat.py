"""The seat's image, used as docs/seats.md says. For every lab in it, see docs/testing.md."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import uuid

import httpx
import pytest

from browsing import take_the_tour
from labkit._authoring.ui import chromium
from labkit._stack.machine import choose_ports
from support import ROOT, eventually

# These tests share a long set-up, and are too long for the rotation.
pytestmark = pytest.mark.slow(seconds=600)

COURSE = "/home/learner/course"
NOTEBOOK = "workbook/01_pools.ipynb"


def docker(*arguments, expect=0):
    finished = subprocess.run(["docker", *arguments], capture_output=True, text=True, timeout=1800)
    assert finished.returncode == expect, finished.stdout + finished.stderr
    return (finished.stdout + finished.stderr).strip()


@pytest.fixture(scope="module")
def image():
    base = os.environ.get("LABKIT_BASE_IMAGE", "debian:12-slim")
    network = os.environ.get("LABKIT_BUILD_NETWORK", "default")
    options = [f"--build-arg=BASE_IMAGE={base}", f"--network={network}", "--tag=airflow-seat-test"]
    docker("build", "--quiet", *options, "--file", ROOT / "seat" / "Dockerfile", ROOT)
    return "airflow-seat-test"


@pytest.fixture
def volume():
    name = docker("volume", "create", f"seat-test-{uuid.uuid4().hex}")
    yield f"--volume={name}:{COURSE}/workbook"
    docker("volume", "rm", name)


@contextlib.contextmanager
def container(*arguments):
    identifier = docker("run", "--detach", *arguments)
    try:
        yield identifier
    finally:
        docker("rm", "--force", "--volumes", identifier)


def is_running(seat):
    return docker("inspect", "--format={{.State.Running}}", seat) == "true"


def welcome(seat, times=1):
    """What the seat printed when it became ready."""

    def printed():
        assert is_running(seat), docker("logs", seat)
        return re.findall(r"Course: .*\n.*Airflow: .*", docker("logs", seat))[times - 1 :]

    return eventually(printed, 400)[0]


def test_a_learner_reaches_jupyterlab_and_airflow_through_the_published_ports(image, volume):
    ports = ["--publish=127.0.0.1:18888:18888", "--publish=127.0.0.1:18080:18080"]
    with container(*ports, volume, image) as seat, chromium() as browser:
        printed = welcome(seat)
        assert httpx.get("http://127.0.0.1:18888/api/contents", trust_env=False).status_code == 403
        take_the_tour(browser, printed, "seat")


def test_a_hosted_seat_works_behind_a_proxy_with_tls(image, volume, tmp_path):
    assert shutil.which("caddy"), "This test needs a proxy: apt-get install caddy"
    port = choose_ports(["proxy", "course", "airflow"], {})
    sites = {name: f"https://{name}-1.localhost:{port['proxy']}" for name in ("course", "airflow")}
    (tmp_path / "Caddyfile").write_text(
        "{\nadmin off\nlocal_certs\nskip_install_trust\nauto_https disable_redirects\n}\n"
        + "".join(
            f"{site} {{\nbind 127.0.0.1\nreverse_proxy 127.0.0.1:{port[name]}\n}}\n"
            for name, site in sites.items()
        )
    )
    options = [
        f"--publish=127.0.0.1:{port['course']}:18888",
        f"--publish=127.0.0.1:{port['airflow']}:18080",
        f"--env=LABKIT_JUPYTER_URL={sites['course']}",
        f"--env=LABKIT_AIRFLOW_URL={sites['airflow']}",
        "--memory=4g",
    ]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    with subprocess.Popen(["caddy", "run"], cwd=tmp_path, env=env) as proxy:
        try:
            with (
                container(*options, volume, image) as seat,
                chromium("--ignore-certificate-errors") as browser,
            ):
                take_the_tour(browser, welcome(seat), "hosted-seat")
                assert browser.current_url.startswith(sites["airflow"])
        finally:
            proxy.terminate()


def test_work_outlives_a_kill_a_stop_and_the_container_itself(image, volume):
    with container("--network=none", volume, image) as seat:
        address = welcome(seat)
        docker("exec", seat, "sh", "-c", f"echo 'my work' >{NOTEBOOK}")
        docker("exec", seat, ".venv/bin/papermill", "solutions/00_tour.ipynb", "/dev/null")
        docker("kill", seat)
        docker("start", seat)
        assert welcome(seat, times=2) == address
        docker("stop", seat)
        assert docker("wait", seat) == "0"
    with container("--network=none", volume, image) as seat:
        welcome(seat)
        assert docker("exec", seat, "cat", NOTEBOOK) == "my work"
        assert "Next: lab 01" in docker("exec", seat, "./labctl", "progress")
        docker("exec", "--detach", seat, "./labctl", "down")
        eventually(lambda: not is_running(seat))


def test_a_seat_that_would_lose_work_or_could_not_be_reached_is_refused(image, volume, tmp_path):
    def refusal(*options):
        return docker("run", "--rm", *options, image, expect=1)

    assert "Your work would be lost" in refusal()
    assert "cannot write to" in refusal(f"--volume={tmp_path}:{COURSE}/workbook:ro")
    assert "LABKIT_JUPYTER_PORT must be" in refusal(volume, "--env=LABKIT_JUPYTER_PORT=80a")
    assert "2.0 GiB of memory" in refusal(volume, "--memory=2g")


def test_the_dev_containers_mounts_run_a_checkout_with_nothing_to_install(image, checkout):
    config = json.loads((ROOT / ".devcontainer" / "devcontainer.json").read_text())
    mounts = [
        f"--mount={mount.replace('${localWorkspaceFolder}', str(checkout))}"
        for mount in (config["workspaceMount"], *config["mounts"])
    ]
    # An editor would give the container's user the id of the checkout's owner.
    checkout.chmod(0o777)
    with container("--network=none", *mounts, image, "sleep", "infinity") as seat:
        printed = docker("exec", seat, "sh", "-c", config["postAttachCommand"])
        handed_out = (checkout / NOTEBOOK).exists()
        docker("exec", seat, "rm", "-r", "workbook")

    assert handed_out
    assert "Installing" not in printed
    assert [int(port) for port in re.findall(r"127.0.0.1:(\d+)", printed)] == config["forwardPorts"]
