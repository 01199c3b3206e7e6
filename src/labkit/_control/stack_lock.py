"""One lab at a time on a stack. Two would share worker processes and pools, and measure wrongly."""

import contextlib
import secrets
from collections.abc import Iterator

from filelock import FileLock, Timeout

from labkit._errors import StackBusyError
from labkit._stack.stack import Stack
from labkit._stack.workspace import StateFile


class StackLock:
    """A lock for as long as a call runs, and between calls a note of who set the stack up last.

    The system frees the lock of a dead kernel, and an idle notebook holds none.
    """

    def __init__(self, stack: Stack, owner: str) -> None:
        self._lock = FileLock(stack.folder / "busy.lock")
        self._note = StateFile(stack.folder / "tenant.json")
        self._identity = {"tenant": owner, "token": secrets.token_hex(8)}

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise StackBusyError(
                f"The stack is busy with {self._owner()}, and two experiments at once would "
                "change each other's measurements. Let that finish or interrupt it, then try again."
            ) from None
        try:
            yield
        finally:
            self._lock.release()

    def take_over(self) -> None:
        with self.alone():
            self._note.update(**self._identity)

    @contextlib.contextmanager
    def as_owner(self) -> Iterator[None]:
        with self.alone():
            if self.token() != self._identity["token"]:
                raise StackBusyError(
                    f"Since this notebook's set-up cell ran, {self._owner()} has taken over the "
                    "stack. Run the set-up cell again, then the cells of the section you are in."
                )
            yield

    def token(self) -> str | None:
        """It changes each time that someone takes the stack over."""
        return self._note.read().get("token")

    def _owner(self) -> str:
        return str(self._note.read().get("tenant", "another notebook"))
