"""`--rotation COMMIT` runs as many of the selected tests as fit in five minutes.

The commit decides which, so each commit tests others, and a failure can be repeated.
"""

import hashlib
import subprocess
import time

import pytest

BUDGET_SECONDS = 300
#: For starting the stack and stopping it.
STACK_SECONDS = 40
#: For a test that is marked `slow` with no `seconds`.
USUAL_SECONDS = 20


def choose(estimates, commit, budget):
    """Names, in an order drawn from the commit, whose seconds add up to at most `budget`."""
    chosen = []
    for name in sorted(estimates, key=lambda n: hashlib.sha256(f"{commit} {n}".encode()).digest()):
        if estimates[name] <= budget:
            chosen.append(name)
            budget -= estimates[name]
    return chosen


def estimate(item):
    stated = (mark.kwargs["seconds"] for mark in item.iter_markers("slow") if mark.kwargs)
    return next(stated, USUAL_SECONDS)


class Rotation:
    def __init__(self, ref, root):
        command = ["git", "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}"]
        found = subprocess.run(command, cwd=root, capture_output=True, text=True)
        if found.returncode != 0:
            raise pytest.UsageError(f"--rotation needs a commit of this clone. {found.stderr}")
        self._commit = found.stdout.strip()
        self._end = time.monotonic() + BUDGET_SECONDS
        self._has_run_one = False

    def pytest_report_header(self):
        return f"rotation: {self._commit}"

    # Last, so that `-m slow` has already been applied.
    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config, items):
        estimates = {item.nodeid: estimate(item) for item in items}
        chosen = set(choose(estimates, self._commit, BUDGET_SECONDS - STACK_SECONDS))
        config.hook.pytest_deselected(items=[item for item in items if item.nodeid not in chosen])
        items[:] = [item for item in items if item.nodeid in chosen]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        if self._has_run_one and time.monotonic() + estimate(item) > self._end:
            pytest.skip("The rotation's five minutes would be over before this test ended.")
        self._has_run_one = True
