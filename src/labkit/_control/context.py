"""What the lab object, its pools and its runs share: the clients, and the right to use them."""

import contextlib
import time
from collections.abc import Callable, Iterator

from labkit._clients.clients import Clients
from labkit._control import cleanup, events, executors, reconfigure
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
        #: Stops what the latest experiment started. None while only others' runs are affected.
        self.on_interrupt: Callable[[], object] | None = None
        #: Until `reset`, it works beside whichever notebook has the stack.
        self._is_guest = True
        self._next_look, self._depth = 0.0, 0
        self._lock = StackLock(stack, owner)

    def reset(self, *, live: bool = False) -> None:
        """Take the stack over, and remove whatever an earlier lab left in it."""
        with self._lock.alone():
            self._lock.take_over()
            self._is_guest = False
            cleanup.clear(self.clients)
            events.delete(self.clients)
            reconfigure.launch(self.clients, executors.chosen_by_environment())
            cleanup.forget_dead_jobs(self.clients)
            if live:
                self.clients.mocks.go_live()
            self.calls_before = self.clients.mocks.begin()

    @contextlib.contextmanager
    def working(self, *, only_reads: bool = False) -> Iterator[Clients]:
        """Every use of the stack goes through here.

        A dead service is noticed within a second. An interrupt calls `on_interrupt`, unless the
        call only reads.
        """
        lock: contextlib.AbstractContextManager[None] = self._lock.as_owner()
        if self._is_guest:
            lock = contextlib.nullcontext() if only_reads else self._lock.alone()
        with lock:
            self._depth += 1
            try:
                if time.monotonic() > self._next_look:
                    self.clients.stack.require_running()
                    self._next_look = time.monotonic() + 1
                yield self.clients
            except KeyboardInterrupt:
                if self._depth == 1:
                    self.clients.disconnect()
                    if self.on_interrupt and not only_reads:
                        self.on_interrupt()
                raise
            finally:
                self._depth -= 1

    def note_inexact(self) -> None:
        (self.clients.stack.folder / INEXACT_MARKER).touch()
