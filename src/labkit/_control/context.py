"""What the lab object, its pools and its runs share: the clients, and the right to use them."""

import contextlib
import time
from collections.abc import Iterator

from labkit._clients.clients import Clients
from labkit._control import cleanup, executors, reconfigure
from labkit._control.dag_files import DagFiles
from labkit._control.stack_lock import StackLock
from labkit._evidence.record import Resize
from labkit._stack.stack import Stack

#: Left in the stack's folder, so that `labctl verify` can tell a slow machine from a wrong result.
INEXACT_MARKER = "inexact"


class Context:
    def __init__(self, stack: Stack, owner: str) -> None:
        """`owner` is how another notebook's error names this one."""
        self.clients = Clients(stack)
        self.dags = DagFiles(self.clients)
        self.resizes: list[Resize] = []
        self.began = time.monotonic()
        #: The latest call to the mocks that is not this lab's.
        self.calls_before = 0
        self._next_look = 0.0
        self._lock = StackLock(stack, owner)

    def reset(self) -> None:
        """Take the stack over, and remove whatever an earlier lab left in it."""
        with self._lock.alone():
            self._lock.take_over()
            cleanup.clear(self.clients)
            reconfigure.launch(self.clients, executors.chosen_by_environment())
            cleanup.forget_dead_jobs(self.clients)
            self.calls_before = self.clients.mocks.begin()

    @contextlib.contextmanager
    def working(self) -> Iterator[Clients]:
        """Every use of the stack goes through here.

        A dead service is noticed within a second, and an interrupt stops what is running.
        """
        with self._lock.as_owner():
            try:
                if time.monotonic() > self._next_look:
                    self.clients.stack.require_running()
                    self._next_look = time.monotonic() + 1
                yield self.clients
            except KeyboardInterrupt:
                self.clients.disconnect()
                cleanup.stop_runs(self.clients)
                raise

    def note_inexact(self) -> None:
        (self.clients.stack.folder / INEXACT_MARKER).touch()
