"""The background program that keeps the board up to date with a learner's progress.

It only reads progress.json, so no lab or command ever waits for the board. Each report is the
whole record, so the next one also delivers whatever the board has missed.
"""

import sys
import time
from pathlib import Path

from labkit._classroom import delivery
from labkit._classroom.link import Link
from labkit._course import workbook
from labkit._errors import LabError
from labkit._stack.workspace import Workspace

_LOOK_SECONDS, _RETRY_SECONDS, _HEARTBEAT_SECONDS = 0.25, 3, 20


def run(root: Path) -> None:
    """Until the learner leaves the class."""
    link, due = Link(Workspace(root)), 0.0
    sent: object = None
    while member := link.membership.member:
        state = (member, _version(root / workbook.PROGRESS))
        if state != sent or time.monotonic() >= due:
            try:
                delivery.deliver(root, member)
                problem = ""
            except (LabError, OSError) as error:
                problem = str(error)
            sent = state
            due = time.monotonic() + (_RETRY_SECONDS if problem else _HEARTBEAT_SECONDS)
            link.note_delivery(problem)
        time.sleep(_LOOK_SECONDS)


def _version(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


if __name__ == "__main__":
    run(Path(sys.argv[1]))
