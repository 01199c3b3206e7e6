"""Runs `labctl verify` with the given arguments, and prints each lab's peak of memory.

Needs Linux, and root to read the containers' memory.
"""

import contextlib
import subprocess
import sys

import psutil

from labkit._authoring.unattended import SCRATCH
from labkit._errors import LabError
from labkit._stack.machine import GIB
from labkit._stack.stack import Stack
from labkit._stack.workspace import StateFile, Workspace

EVERY_SECONDS = 4


def memory(stack: Stack) -> float:
    """Proportional set size, which counts a page that forked workers share only once."""
    total = 0
    for service, code in stack.runtime.exit_codes().items():
        family = []
        with contextlib.suppress(psutil.NoSuchProcess):
            if code is None:
                first = psutil.Process(stack.runtime.host_pid(service))
                family = [first, *first.children(recursive=True)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total / GIB


def main() -> int:
    workspace = Workspace.find()
    stack, peaks = Stack(workspace, SCRATCH[0]), dict[str, float]()
    note = StateFile(stack.folder / "tenant.json")
    left_over = note.read()
    verify = subprocess.Popen([workspace.root / "labctl", "verify", *sys.argv[1:]])
    while verify.poll() is None:
        # A service may come or go in the middle of a sample.
        with contextlib.suppress(LabError):
            if (current := note.read()) != left_over:
                tenant = current["tenant"]
                peaks[tenant] = max(peaks.get(tenant, 0), memory(stack))
        with contextlib.suppress(subprocess.TimeoutExpired):
            verify.wait(EVERY_SECONDS)
    for tenant, peak in sorted(peaks.items()):
        if tenant.startswith("lab "):
            print(f"{tenant}: {peak:.2f} GiB")
    return verify.returncode


if __name__ == "__main__":
    sys.exit(main())
