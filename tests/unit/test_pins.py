"""`lock`. The slow tests ask the package index."""

import subprocess
import sys

import pytest

from labkit._authoring import pins
from support import ROOT, labctl


def pinned(root):
    return {path: path.read_bytes() for path in root.rglob("requirements.*")}


@pytest.mark.parametrize("version", ["3.3", "2.11.2", "3.3.1\nrequests", ""])
def test_what_is_no_release_of_airflow_3_is_refused(checkout, version):
    result = labctl(checkout, "lock", "--airflow", version)
    assert result.returncode == 1
    assert "Give all three numbers" in result.stdout


@pytest.mark.slow
def test_the_stored_locks_are_up_to_date_and_a_failure_leaves_them_so(checkout):
    before = pinned(checkout)
    assert labctl(checkout, "lock").returncode == 0
    assert "no file was changed" in labctl(checkout, "lock", "--airflow", "3.0.99").stdout
    assert pinned(checkout) == before


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
@pytest.mark.parametrize(
    "laptop", ["x86_64-apple-darwin", "aarch64-apple-darwin", "aarch64-manylinux_2_28"]
)
def test_no_laptop_needs_a_compiler(tmp_path, python, laptop):
    install = [sys.executable, "-m", "uv", "pip", "install", "--dry-run", "--only-binary=:all:"]
    where = [f"--target={tmp_path}", f"--python-version={python}", f"--python-platform={laptop}"]
    subprocess.run([*install, *where, "--requirement", ROOT / "requirements.txt"], check=True)


@pytest.mark.slow
def test_airflow_moves_to_a_named_release_and_then_to_the_newest(checkout):
    assert labctl(checkout, "lock", "--airflow", "3.3.1").returncode == 0
    assert "apache-airflow-core==3.3.1" in (checkout / "docker/requirements.txt").read_text()
    assert labctl(checkout, "lock", "--airflow", "newest").returncode == 0
    newest = pins.airflow_version(checkout)
    assert newest != "3.3.1"
    assert f"[statsd]=={newest}\n" in (checkout / "docker/requirements.in").read_text()
