"""A background program that outlives `labctl`, and can be stopped with all that it started."""

import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from labkit._errors import StackError
from labkit._polling import ticks
from labkit._stack.workspace import StateFile


class Daemon:
    """Runs in a session of its own, by which its children are found even after it is killed."""

    def __init__(self, name: str, folder: Path) -> None:
        self._folder = folder
        self._record_path = folder / f"{name}.json"
        self._record = StateFile(self._record_path)
        self.log = folder / f"{name}.log"

    def start(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        with self.log.open("wb") as log:
            process = subprocess.Popen(
                command,
                cwd=self._folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._record.update(pid=process.pid, arguments=list(command[1:]))

    @property
    def running(self) -> bool:
        return self._leader() is not None

    @property
    def arguments(self) -> list[str]:
        """Those with which it was last started."""
        return list(self._record.read().get("arguments", []))

    def wait(self) -> None:
        """Return when the program has ended."""
        if leader := self._leader():
            leader.wait()

    def stop(self, *, grace: float) -> None:
        """Ask the program to end, wait up to `grace` seconds, then kill whatever remains."""
        if not self._record.read().get("pid"):
            return
        members = self._members()
        if leader := self._leader():
            leader.terminate()
            for _ in ticks(grace):
                if not self.running:
                    break
        for _ in ticks(20):
            members = {process for process in members | self._members() if _alive(process)}
            if not members:
                self._record.update(pid=None)
                return
            kill_all(members)
        pids = ", ".join(str(process.pid) for process in members)
        raise StackError(
            f"Processes {pids} survived SIGKILL. Check whether they belong to another user."
        )

    def _leader(self) -> psutil.Process | None:
        record = self._record.read()
        with contextlib.suppress(psutil.Error):
            # After a reboot the id may be another process's, so the arguments must match too.
            if record.get("pid"):
                process = psutil.Process(record["pid"])
                if process.cmdline()[1:] == record["arguments"]:
                    return None if self._belongs_to_another_copy(process) else process
        return None

    def _members(self) -> set[psutil.Process]:
        session = self._record.read()["pid"]
        # After a move to another disk, the leader is in a folder that no longer exists.
        leader = self._leader()
        members: set[psutil.Process] = set()
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                in_session = process not in members and os.getsid(process.pid) == session
                if in_session and (process == leader or self._works_here(process)):
                    members |= {process, *process.children(recursive=True)}
        return members

    def _works_here(self, process: psutil.Process) -> bool:
        return Path(process.cwd()).is_relative_to(self._folder)

    def _belongs_to_another_copy(self, process: psutil.Process) -> bool:
        """A copy of the checkout has a copy of the record, and must leave the original alone."""
        its_record = Path(process.cwd()) / self._record_path.name
        return its_record.exists() and not its_record.samefile(self._record_path)


def kill_all(processes: set[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
