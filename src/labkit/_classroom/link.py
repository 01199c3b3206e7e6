"""A learner's link to a class board: joining, leaving, and the sender in the background."""

import contextlib
import os
import sys

from filelock import FileLock

from labkit._classroom import addresses, names
from labkit._course import workbook
from labkit._course.membership import Member, Membership
from labkit._errors import LabError
from labkit._stack.daemon import Daemon
from labkit._stack.workspace import StateFile, Workspace

ADDRESS_VARIABLE, NAME_VARIABLE = "LABKIT_CLASS_ADDRESS", "LABKIT_CLASS_NAME"


class Link:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._root = workspace, workspace.root
        self._folder = workspace.state / "class"
        self._last_delivery = StateFile(self._folder / "delivery.json")
        self._sender = Daemon("sender", self._folder)
        self.membership = Membership(self._root / workbook.FOLDER)

    def member_for(self, address: str, name: str) -> Member:
        """From what the learner typed. This sends nothing, and does not join."""
        join, name = addresses.read_join_address(address), names.read(name)
        return Member(str(join), name, self.membership.key_for(join.code))

    def join(self, member: Member) -> None:
        """Only if the board accepts a first report."""
        from labkit._classroom import delivery  # pydantic is slow to import

        delivery.deliver(self._root, member)
        self.membership.join(member)
        workbook.refresh(self._root)
        # A sender that is running has the proxy settings of an earlier command.
        self.stop()
        self.resume()
        self.note_delivery("")

    def accept_invitation(self) -> None:
        """Joins the class that the environment names. The board need not be open yet."""
        if not (address := os.environ.get(ADDRESS_VARIABLE)):
            return
        try:
            member = self.member_for(address, os.environ.get(NAME_VARIABLE, ""))
        except LabError as error:
            raise LabError(f"Check {ADDRESS_VARIABLE} and {NAME_VARIABLE}. {error}") from None
        if member.address != self.membership.invitation:
            self.membership.join(member, invited=True)
            workbook.refresh(self._root)

    def leave(self) -> bool:
        """Returns whether the learner had joined."""
        self.stop()
        if self.membership.member is None:
            return False
        self.membership.leave()
        workbook.refresh(self._root)
        return True

    def resume(self) -> None:
        """Starts the sender, if the learner has joined."""
        if self.membership.member is None:
            return
        self._workspace.state.mkdir(mode=0o700, exist_ok=True)  # a stack keeps its secrets here
        self._folder.mkdir(exist_ok=True)
        command = [sys.executable, "-m", "labkit._classroom.sender", str(self._root)]
        with FileLock(self._folder / "start.lock", timeout=30):
            # The arguments differ if the course's folder has been moved.
            if not self._sender.running or self._sender.arguments != command[1:]:
                self.stop()
                self._sender.start(command, os.environ)

    def stop(self) -> None:
        self._sender.stop(grace=2)

    def note_delivery(self, problem: str) -> None:
        with contextlib.suppress(LabError, OSError):  # a full disk must not end the sender
            if self._last_delivery.read().get("problem") != problem:
                self._last_delivery.update(problem=problem)

    @property
    def problem(self) -> str:
        """Why a member's progress does not reach the board now. Empty if it does."""
        if not self._sender.running:
            return "The program that sends it is not running. `./labctl up` starts it."
        return str(self._last_delivery.read().get("problem", "No report has been sent yet."))
