"""Whether the learner has joined a class board. It is in the workbook, which a seat keeps."""

import hmac
import secrets
from dataclasses import dataclass
from pathlib import Path

from labkit._stack.workspace import StateFile

WHAT_IS_SENT = (
    "your name, the lab, exercise or drill that you are on, your answers to predictions and "
    "quizzes, whether each exercise and drill has passed, your counts of attempts and hints, and "
    "the time since your last progress. That includes your work before you joined. Your code, "
    "your outputs and the messages of checks are never sent."
)


@dataclass(frozen=True)
class Member:
    address: str
    name: str
    #: The board knows the learner by it.
    key: str


class Membership:
    def __init__(self, workbook: Path) -> None:
        fix = "Delete it, and join the class again. Your progress is not in it."
        self._file = StateFile(workbook / ".class.json", fix=fix)

    @property
    def member(self) -> Member | None:
        if not (joined := self._file.read().get("joined")):
            return None
        try:
            return Member(*(str(joined[key]) for key in ("address", "name", "key")))
        except (TypeError, KeyError):
            raise self._file.damaged("`joined` is not complete") from None

    @property
    def invitation(self) -> str:
        """The address from the environment that was last used. It joins the learner only once."""
        return str(self._file.read().get("invitation", ""))

    def key_for(self, code: str) -> str:
        """The same each time, so joining again adds no learner. Each class gets another key."""
        if not (secret := self._file.read().get("secret")):
            self._file.update(secret=(secret := secrets.token_hex(32)))
        return hmac.new(str(secret).encode(), code.encode(), "sha256").hexdigest()

    def join(self, member: Member, *, invited: bool = False) -> None:
        self._file.update(joined=vars(member), **{"invitation": member.address} if invited else {})

    def leave(self) -> None:
        self._file.update(joined=None)
