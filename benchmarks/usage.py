"""The memory and CPU time of a stack's services. Needs Linux, and root to read containers'."""

import contextlib
from collections import Counter

import psutil

from labkit._stack.machine import GIB
from labkit._stack.stack import Stack


def memory(stack: Stack) -> float:
    """Proportional set size, which counts a page that forked workers share only once."""
    total = 0
    for first in _first_processes(stack).values():
        for process in _family(first):
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
    return total / GIB


def machine_cpu_seconds() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system + times.irq + times.softirq)


class CpuMeter:
    """Adds up each service's CPU seconds from one reading to the next, also across restarts."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._last: dict[psutil.Process, float] = {}

    def read(self) -> Counter[str]:
        """Hundredths of a second since the last reading."""
        used: Counter[str] = Counter()
        for service, first in _first_processes(self._stack).items():
            seconds = 0.0
            for process in _family(first):
                with contextlib.suppress(psutil.NoSuchProcess):
                    # Its own time, and that of its children that have ended.
                    seconds += sum(process.cpu_times()[:4])
            used[service] = round(100 * max(seconds - self._last.get(first, 0), 0))
            self._last[first] = max(seconds, self._last.get(first, 0))
        return used


def _first_processes(stack: Stack) -> dict[str, psutil.Process]:
    found = {}
    for service, code in stack.runtime.exit_codes().items():
        with contextlib.suppress(psutil.NoSuchProcess):
            if code is None:
                found[service] = psutil.Process(stack.runtime.host_pid(service))
    return found


def _family(first: psutil.Process) -> list[psutil.Process]:
    try:
        return [first, *first.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
