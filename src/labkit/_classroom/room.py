"""One class as the board keeps it: its code, its tokens and its learners, in a folder."""

import contextlib
import hashlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from labkit._classroom import addresses, names
from labkit._classroom.report import Record, Report
from labkit._course import workbook
from labkit._course.progress import Section
from labkit._course.prompts import Value
from labkit._errors import LabError
from labkit._stack.workspace import StateFile

FOLDER = f"{workbook.FOLDER}/class"
MAX_LEARNERS = 300
#: A report gives an age, so the time that it implies moves a little with each delivery.
_SAME_MOMENT_SECONDS = 5
_START_AGAIN = "Put back a copy of it, or begin a new class with `./labctl class open --new`."
_DELETE = "Delete it. That learner's results come back with their next report."


class RoomFullError(LabError):
    """The class has `MAX_LEARNERS`."""


class Learner(BaseModel):
    """Times are seconds since the epoch, on the board's clock."""

    #: In the order of joining. It tells two learners with one name apart.
    number: int
    name: str
    record: Record
    joined_at: float
    progress_at: float
    contact_at: float


class _Settings(BaseModel):
    code: str
    projector_token: str
    private_token: str
    port: int | None = None


class Room:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "learners"
        self._file = StateFile(folder / "board.json", fix=_START_AGAIN)
        if not self._file.read():
            self._file.update(
                code=addresses.new_code(),
                projector_token=secrets.token_hex(16),
                private_token=secrets.token_hex(16),
            )
        try:
            self.settings = _Settings(**self._file.read())
        except ValidationError:
            raise self._file.damaged("a key is missing or has the wrong type") from None
        self._learners = {path.stem: _read(path) for path in self._folder.glob("*.json")}

    @property
    def learners(self) -> list[Learner]:
        return sorted(self._learners.values(), key=lambda each: each.number)

    def knows(self, key: str) -> bool:
        return _digest(key) in self._learners

    def remember_port(self, port: int) -> None:
        """The learners' addresses have it, so the next start must use the same."""
        self._file.update(port=port)
        self.settings.port = port

    def answers(self, section: Section, question: str) -> list[Value]:
        given = (getattr(each.record, section) for each in self._learners.values())
        return [answers[question] for answers in given if question in answers]

    def receive(self, key: str, report: Report, now: float) -> None:
        """A learner is known only by their secret key. The first report with a key is the join."""
        identity, name = _digest(key), names.read(report.name)
        before = self._learners.get(identity)
        learner = before or self._newcomer(name, now)
        progress_at = learner.progress_at
        if report.seconds_since_progress is not None:
            reported = now - report.seconds_since_progress
            if reported > progress_at + _SAME_MOMENT_SECONDS:
                progress_at = reported
        record = learner.record.with_later(report.record)
        learner = learner.model_copy(
            update={"name": name, "record": record, "progress_at": progress_at}
        )
        has_changed = learner != before
        learner.contact_at = now
        if has_changed:
            StateFile(self._folder / f"{identity}.json", fix=_DELETE).update(**learner.model_dump())
        self._learners[identity] = learner

    def _newcomer(self, name: str, now: float) -> Learner:
        if len(self._learners) >= MAX_LEARNERS:
            raise RoomFullError(f"The class is full. The limit is {MAX_LEARNERS} learners.")
        return Learner(
            number=max((each.number for each in self._learners.values()), default=0) + 1,
            name=name,
            record=Record(),
            joined_at=now,
            progress_at=now,
            contact_at=now,
        )


@contextlib.contextmanager
def only_board(root: Path) -> Iterator[None]:
    """Two boards would overwrite each other's files."""
    workbook.protect(root / workbook.FOLDER)
    lock = FileLock(root / workbook.FOLDER / ".class.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise LabError(
            "The board is already open for this copy of the course. Use the addresses that it "
            "printed, or stop it with Ctrl-C in its terminal."
        ) from None
    try:
        yield
    finally:
        lock.release()


def put_away(root: Path) -> Path | None:
    """Returns where the earlier class is now, if there was one."""
    if not (root / FOLDER).exists():
        return None
    return (root / FOLDER).rename(workbook.new_kept_folder(root, "class") / "class")


def _read(path: Path) -> Learner:
    file = StateFile(path, fix=_DELETE)
    try:
        return Learner(**file.read())
    except ValidationError:
        raise file.damaged("a key is missing or has the wrong type") from None


def _digest(key: str) -> str:
    """The key itself is not stored, so the folder does not let its reader act as a learner."""
    return hashlib.sha256(key.encode()).hexdigest()
