"""Helpers that several test files share."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from labkit._course import lessons, manifest
from labkit._polling import ticks

ROOT = Path(__file__).resolve().parent.parent


def checks_of(name):
    """The module checks.py of a lab."""
    return lessons.checks(manifest.find(ROOT, name))


def as_slow_as_its_lab(entry):
    """A parameter for a slow test that runs the whole lab."""
    return pytest.param(entry, id=entry.stem, marks=pytest.mark.slow(seconds=entry.verify_seconds))


def project_files():
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "-z"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [name for name in names if (ROOT / name).is_file()]


def copy_checkout(target):
    for name in project_files():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, target / name)
    return target


def labctl(root, *arguments, prefix=(), **env):
    """The command line of this environment, working on the checkout at `root`."""
    return subprocess.run(
        [*prefix, sys.executable, "-m", "labkit._cli", *arguments],
        env={**os.environ, "LABKIT_HOME": str(root), **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def define(lab, dag_id, body, dag_options=""):
    """Save a DAG whose function has `body`. In it, `call(path)` calls the inventory API."""
    lab.dag(
        dag_id,
        f"""
from datetime import timedelta
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

def call(path):
    return HttpHook("GET", "inventory_api").run(path).json()

@dag({dag_options})
def {dag_id}():
{textwrap.indent(textwrap.dedent(body), "    ")}

{dag_id}()
""",
    )


def define_lookups(lab, count, task_options="", dag_options="", dag_id="lookups"):
    body = f"""
        @task({task_options})
        def look_up(n):
            call(f"/stock/{{n}}")

        look_up.expand(n=list(range({count})))
    """
    define(lab, dag_id, body, dag_options)


def eventually(condition, seconds=60):
    for _ in ticks(seconds):
        if result := condition():
            return result
    raise AssertionError(f"Still false after {seconds} s")
