"""Runs `labctl verify` with the given arguments, and prints the memory and CPU time that it took.

Needs Linux, root, and a machine that does nothing else. Do not pass --parallel.
"""

import contextlib
import subprocess
import sys
from collections import Counter

from usage import CpuMeter, machine_cpu_seconds, memory

from labkit._authoring.unattended import SCRATCH
from labkit._errors import LabError
from labkit._stack.stack import Stack
from labkit._stack.workspace import StateFile, Workspace

EVERY_SECONDS = 5


def main() -> int:
    workspace = Workspace.find()
    stack = Stack(workspace, SCRATCH[0])
    meter, by_service = CpuMeter(stack), Counter[str]()
    peaks, by_lab = dict[str, float](), dict[str, float]()
    note = StateFile(stack.folder / "tenant.json")
    left_over, before = note.read(), machine_cpu_seconds()
    verify = subprocess.Popen([workspace.root / "labctl", "verify", *sys.argv[1:]])
    while verify.poll() is None:
        # A service may come or go in the middle of a sample.
        with contextlib.suppress(LabError):
            if (current := note.read()) != left_over:
                used, now, lab = meter.read(), machine_cpu_seconds(), current["tenant"]
                if lab.startswith("lab "):
                    by_service += used
                    by_lab[lab] = by_lab.get(lab, 0) + now - before
                    peaks[lab] = max(peaks.get(lab, 0), memory(stack))
                before = now
        with contextlib.suppress(subprocess.TimeoutExpired):
            verify.wait(EVERY_SECONDS)
    for lab, peak in sorted(peaks.items()):
        print(f"{lab}: {peak:.2f} GiB, {by_lab[lab]:.0f} CPU seconds")
    total = 100 * sum(by_lab.values())
    by_service["the rest of the machine"] = round(total) - by_service.total()
    for service, used_by_it in by_service.most_common():
        print(f"{service}: {used_by_it / total:.0%}")
    return verify.returncode


if __name__ == "__main__":
    sys.exit(main())
