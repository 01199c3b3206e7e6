"""One named stack of a workspace: which runtime it uses, and whether it is healthy."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property

from filelock import FileLock, Timeout

from labkit._errors import LabError, StackError
from labkit._polling import ticks
from labkit._stack import docker_engine, machine
from labkit._stack.changes import Changes
from labkit._stack.compose import ComposeRuntime
from labkit._stack.local import LocalRuntime
from labkit._stack.runtime import Report, Runtime
from labkit._stack.services import MIGRATION, PUBLISHED, SERVICES
from labkit._stack.steps import last_lines
from labkit._stack.workspace import StateFile, Workspace

MAIN = "main"
START_SECONDS = 300
#: How each runtime reports SIGKILL. supervisord says -1 for any signal.
_KILLED = (137, -1)


@contextlib.contextmanager
def taking_turns(lock: FileLock, report: Report, waiting_for: str) -> Iterator[None]:
    try:
        lock.acquire(timeout=0)
    except Timeout:
        report(f"Waiting for {waiting_for} to finish")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


class Stack:
    def __init__(self, workspace: Workspace, name: str = MAIN) -> None:
        self.workspace = workspace
        self.name = name
        self.folder = workspace.state / "stacks" / name
        workspace.state.mkdir(mode=0o700, exist_ok=True)
        self.folder.mkdir(parents=True, exist_ok=True)
        #: Held by whatever starts or stops this stack.
        self.lifecycle = FileLock(self.folder / "lifecycle.lock")
        self._state = StateFile(self.folder / "stack.json")
        self.changes = Changes(self.folder)
        self.runtimes = {
            kind.name: kind(workspace, name) for kind in (ComposeRuntime, LocalRuntime)
        }

    @classmethod
    def current(cls) -> "Stack":
        """The stack that a notebook should use. `labctl verify` points notebooks at its own."""
        return cls(Workspace.find(), os.environ.get("LABKIT_STACK", MAIN))

    @property
    def remembered(self) -> str | None:
        """The runtime that the workspace's main stack last used. Its other stacks follow it."""
        return StateFile(self.folder.parent / MAIN / "stack.json").read().get("runtime")

    def find(self) -> Runtime | None:
        """The runtime in which some service of this stack exists, whoever started it."""
        left_running = self._state.read().get("running")
        for runtime in sorted(self.runtimes.values(), key=lambda each: each.name != left_running):
            # If we left the stack running, report why it cannot be reached.
            expected = runtime.name == left_running
            if (expected or runtime.reachable()) and runtime.exit_codes():
                return runtime
        return None

    @cached_property
    def runtime(self) -> Runtime:
        if runtime := self.find():
            return runtime
        raise StackError(
            f"The stack is not running. Run `./labctl up` in {self.workspace.root}, "
            "then run the lab's set-up cell again."
        )

    def choose(self, wanted: str) -> tuple[Runtime, str]:
        """The runtime to start, and why that one."""
        if wanted != "auto":
            return self.runtimes[wanted], "as asked"
        if runtime := self.find():
            return runtime, "its services are already there"
        if self.remembered:
            return self.runtimes[self.remembered], "as last time"
        compose, local = self.runtimes.values()
        if not (against_compose := compose.problems()):
            return compose, "Docker answers and has the base image"
        against_local = local.problems()
        if docker_engine.is_installed() and not compose.reachable():
            # Starting Docker is far less of a change to a machine than installing servers on it.
            without = "Or run without Docker: `--runtime local` installs the servers with apt."
            raise StackError("\n".join([*against_compose, *([] if against_local else [without])]))
        if against_local:
            raise StackError("\n".join(["No runtime can start.", *against_compose, *against_local]))
        return local, against_compose[0]

    def up(self, wanted: str, report: Report) -> bool:
        """Make every service healthy. Returns False if they all were already."""
        if os.environ.get("LABKIT_TUNING", "quick") not in ("quick", "stock"):
            raise LabError("LABKIT_TUNING must be quick or stock.")
        runtime, reason = self.choose(wanted)
        report(f"Runtime: {runtime.name} ({reason.rstrip('.')})")
        self.runtime = runtime
        fingerprint = self.workspace.fingerprint()
        unchanged = self._state.read().get("fingerprint") == fingerprint
        if unchanged and not self._has_moved() and self._is_healthy():
            return False
        if problems := runtime.problems():
            raise StackError("\n".join(problems))
        with taking_turns(FileLock(self.workspace.state / "install.lock"), report, "an install"):
            runtime.install(report)
        report("Starting Postgres, PgBouncer, Airflow and the mock APIs")
        # Restart everything: a process left by a crash may hold a port or a dead connection.
        self.down()
        ports = machine.choose_ports(PUBLISHED, self._state.read().get("ports", {}))
        self._state.update(
            runtime=runtime.name,
            running=runtime.name,
            ports=ports,
            fingerprint=fingerprint,
            root=str(self.workspace.root),
        )
        runtime.start(ports)
        for service in SERVICES:
            self._await_health(service)
        return True

    def down(self, *, purge: bool = False) -> None:
        for runtime in self.runtimes.values():
            if runtime.reachable():
                runtime.stop(purge=purge)
        self.changes.forget(*self.changes.read())
        self._state.update(running=None, fingerprint=None)

    def health(self) -> dict[str, str]:
        """Each service: healthy, unhealthy (running, but not working) or stopped."""
        codes = self.runtime.exit_codes()
        self._require_unmoved()
        return {
            service: "stopped"
            if codes.get(service, 0) is not None
            else ("healthy" if self._probe(service) else "unhealthy")
            for service in SERVICES
        }

    def require_running(self, *, untouched_only: bool = False) -> None:
        """Raise if a service has died, unless a lab killed it. Cheap enough to call in any wait."""
        codes, changes = self.runtime.exit_codes(), self.changes.read()
        changed = [] if untouched_only else self.changes.running()
        fix = "Run `./labctl up` to restart the stack, then run the lab's set-up cell again."
        if not codes:
            raise StackError(f"The stack has been stopped. {fix}")
        self._require_unmoved()
        if codes.get(MIGRATION):
            log = last_lines(self.runtime.logs(MIGRATION))
            raise StackError(
                f"The migration of Airflow's database failed:\n{log}\n"
                "Run `./labctl down --purge`, which keeps your notebooks, then `./labctl up`."
            )
        for service in [*(each for each in SERVICES if each not in changes), *changed]:
            if service in changed:
                fix = "Run the lab's set-up cell again, which restores the services."
            if service not in codes:
                raise StackError(f"The {service} service has not started. {fix}")
            if (code := codes[service]) is not None:
                how = f"exited with code {code}"
                if code in _KILLED:
                    how = "was killed: by hand, or by the system for lack of memory"
                log = last_lines(self.runtime.logs(service), 5)
                raise StackError(f"The {service} service {how}. Its log ends:\n{log}\n{fix}")

    def secret(self, name: str) -> str:
        return self._secrets[name]

    @cached_property
    def _secrets(self) -> dict[str, str]:
        listing = ["sh", "-c", "cd secrets && grep . admin viewer control database"]
        lines = self.runtime.execute("postgres", listing).output.splitlines()
        return dict(line.split(":", 1) for line in lines)

    def _has_moved(self) -> bool:
        started_here = self.runtime.last_started_in == self.workspace.root
        return not started_here and bool(self._state.read().get("running"))

    def _require_unmoved(self) -> None:
        if self._has_moved():
            raise StackError(
                f"The course's folder was moved from {self.runtime.last_started_in} while the "
                f"stack was running. Run `./labctl up` in {self.workspace.root} to restart it."
            )

    def _is_healthy(self) -> bool:
        codes = self.runtime.exit_codes()
        running = all(codes.get(service, 0) is None for service in SERVICES)
        return running and all(self._probe(service) for service in SERVICES)

    def _probe(self, service: str) -> bool:
        command = ["sh", "-c", 'exec sh "$STACK_CONFIG/health" "$0"', service]
        try:
            return self.runtime.execute(service, command).exit_code == 0
        except StackError:  # its container has just stopped
            return False

    def _await_health(self, service: str) -> None:
        for _ in ticks(START_SECONDS, every=0.7):
            self.require_running()
            if self._probe(service):
                return
        raise StackError(
            f"The {service} service is not healthy after {START_SECONDS} s. Its log ends:\n"
            f"{last_lines(self.runtime.logs(service))}\n"
            "Run `./labctl doctor`, then `./labctl up` again."
        )
