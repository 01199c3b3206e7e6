"""What the lab kit needs from a runtime. Nothing above this layer asks which one it has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from labkit._stack.workspace import StateFile, Workspace

Report = Callable[[str], None]


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    command: str


@dataclass(frozen=True)
class Result:
    exit_code: int
    output: str


class Runtime(ABC):
    name: ClassVar[str]

    def __init__(self, workspace: Workspace, stack: str) -> None:
        self.workspace = workspace
        self.stack = stack
        self.folder = workspace.state / "stacks" / stack

    @property
    def last_started_in(self) -> Path:
        """Where the checkout was when `up` last started this stack."""
        return Path(StateFile(self.folder / "stack.json").read().get("root", self.workspace.root))

    @abstractmethod
    def problems(self) -> list[str]:
        """Why this runtime cannot start on this machine, each with its fix."""

    def reachable(self) -> bool:
        """Whether it can even be asked what is running."""
        return True

    @abstractmethod
    def install(self, report: Report) -> None:
        """Install or build whatever is missing."""

    @abstractmethod
    def install_airflow2(self, report: Report) -> None:
        """The same for Airflow 2, which only one lab needs."""

    @abstractmethod
    def add(self, extras: Sequence[str]) -> None:
        """Launch extras that are not running, each with an empty log."""

    @abstractmethod
    def remove(self, extra: str) -> None:
        """Kill an extra, and leave nothing of it that would get in the way of `stop`."""

    @abstractmethod
    def start(self, ports: Mapping[str, int]) -> None:
        """Launch every service of a stopped stack. They need not be healthy on return."""

    @abstractmethod
    def stop(self, *, purge: bool = False) -> None:
        """Leave no process or container. With `purge`, delete the stack's data too."""

    @abstractmethod
    def exit_codes(self) -> dict[str, int | None]:
        """Each service that was started: its exit code, or None while it runs."""

    @abstractmethod
    def port(self, service: str) -> int:
        """The loopback port on which the host reaches `service`."""

    @abstractmethod
    def execute(
        self, service: str, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> Result:
        """Run a command with the service's files and environment, in the stack's data folder."""

    @abstractmethod
    def processes(self, service: str) -> list[Process]:
        """The service's process tree, with the ids that the service itself sees."""

    @abstractmethod
    def host_pid(self, service: str) -> int:
        """The id by which the engine's host knows the running service's first process."""

    @abstractmethod
    def kill(self, service: str) -> None:
        """SIGKILL the service's whole process tree, if it has one."""

    @abstractmethod
    def revive(self, service: str) -> None:
        """Start a service that has been killed. It need not be healthy on return."""

    @abstractmethod
    def logs(self, service: str, *, since: float | None = None) -> str:
        """What the service has written. What is older than `since` may be left out, for speed."""
