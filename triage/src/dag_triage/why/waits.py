"""What waits for what, and so which waits will end by themselves."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from dag_triage.model import RunKey, TaskKey

MAX_STEPS = 6
Item = TypeVar("Item")


@dataclass(eq=False, slots=True, kw_only=True)
class Wait:
    """It ends when enough of its inputs have ended."""

    #: Each with its weight, such as the slots that it would give back.
    inputs: list[tuple["Wait", int]] = field(default_factory=list)
    #: The weight that has to end. None for all of it.
    needed: int | None = None
    #: It also depends on something that cannot be seen.
    uncertain: bool = False


@dataclass(eq=False, slots=True)
class Work(Wait):
    """A run or a task, which waits until it has finished."""

    dag_id: str
    run_id: str
    task_id: str | None


@dataclass(eq=False, slots=True)
class Cause(Wait):
    """One reason to wait. Many tasks can share it."""

    limit: str
    detail: str
    evidence: Sequence[str] = ()
    #: For the limit `unknown`, the limits that it may be.
    candidates: Sequence[str] = ()
    #: In place of the usual advice for this limit.
    fix: str | None = None


def never(limit: str, detail: str, evidence: Sequence[str] = (), fix: str | None = None) -> Cause:
    return Cause(limit, detail, evidence, fix=fix, needed=1)


def unknown(detail: str, candidates: Iterable[str], evidence: Sequence[str] = ()) -> Cause:
    return Cause("unknown", detail, evidence, tuple(candidates), uncertain=True)


def each(waits: Iterable[Wait]) -> list[tuple[Wait, int]]:
    return [(wait, 1) for wait in waits]


MOVED = Cause("none", "It moved on while Airflow was being read.")


class Step(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str | None
    limit: str
    detail: str


class Chain(NamedTuple):
    """From what a cause waits for, to the root. A long one loses the steps before the root."""

    steps: tuple[Step, ...] = ()
    #: The last step waits for an earlier one: a deadlock.
    circular: bool = False


class Graph:
    """One `Work` for each run and each task, whoever mentions it first."""

    def __init__(self) -> None:
        self._work: dict[RunKey | TaskKey, Work] = {}

    def run(self, key: RunKey) -> Work:
        if (work := self._work.get(key)) is None:
            work = self._work[key] = Work(*key, None)
        return work

    def task(self, key: TaskKey) -> Work:
        if (work := self._work.get(key)) is None:
            work = self._work[key] = Work(*key)
        return work


class Outlook:
    """Solves the waits that can be reached from `roots`, in time linear in their inputs."""

    def __init__(self, roots: Iterable[Wait]) -> None:
        self._users: dict[Wait, list[tuple[Wait, int]]] = defaultdict(list)
        self._needed: dict[Wait, int] = {}
        pending = list(roots)
        while pending:
            if (wait := pending.pop()) not in self._needed:
                total = 0
                for source, weight in wait.inputs:
                    self._users[source].append((wait, weight))
                    pending.append(source)
                    total += weight
                self._needed[wait] = total if wait.needed is None else wait.needed
        self._will_end = self._ending(optimistic=False)
        self._may_end = self._ending(optimistic=True)
        self._chains: dict[Wait, Chain] = {}

    def stuck(self, wait: Wait) -> bool | None:
        if wait in self._will_end:
            return False
        return None if wait in self._may_end else True

    def chain(self, cause: Cause) -> Chain:
        """Empty for a wait that will end, and for one that is itself the root."""
        if cause in self._will_end:
            return Chain()
        path: dict[Wait, Wait | None] = {}
        wait: Wait | None = cause
        while wait is not None and wait not in self._chains and wait not in path:
            path[wait] = blocker = self._blocker(wait)
            wait = blocker
        links = list(path.items())
        if wait is not None and wait in path:
            start = list(path).index(wait)
            self._close_circle(links[start:])
            del links[start:]
        for wait, blocker in reversed(links):
            rest = Chain() if blocker is None else self._chains[blocker]
            self._chains[wait] = Chain(_shortened(_step(wait, blocker) + rest.steps), rest.circular)
        return self._chains[cause]

    def _close_circle(self, links: Sequence[tuple[Wait, Wait | None]]) -> None:
        steps = [step for link in links for step in _step(*link)]
        passed = 0
        for wait, blocker in links:
            places = _shortened(range(passed, passed + len(steps)))
            self._chains[wait] = Chain(tuple(steps[at % len(steps)] for at in places), True)
            passed += len(_step(wait, blocker))

    def _blocker(self, wait: Wait) -> Wait | None:
        """An input that explains the outlook of this wait."""
        outlook = self.stuck(wait)
        if wait.uncertain and outlook is None:
            return None
        return next((source for source, _ in wait.inputs if self.stuck(source) is outlook), None)

    def _ending(self, *, optimistic: bool) -> set[Wait]:
        """Waits in a circle are never reached, which is what makes a deadlock stuck."""
        left = {w: needed for w, needed in self._needed.items() if optimistic or not w.uncertain}
        pending = [wait for wait, needed in left.items() if needed <= 0]
        ended = set(pending)
        while pending:
            for user, weight in self._users.get(pending.pop(), ()):
                if user in left and user not in ended:
                    left[user] -= weight
                    if left[user] <= 0:
                        ended.add(user)
                        pending.append(user)
        return ended


def _step(wait: Wait, blocker: Wait | None) -> tuple[Step, ...]:
    """A task that only waits for the task before it adds nothing to a chain."""
    if isinstance(wait, Work) and isinstance(blocker, Cause) and blocker.limit != "upstream":
        return (Step(wait.dag_id, wait.run_id, wait.task_id, blocker.limit, blocker.detail),)
    return ()


def _shortened(steps: Sequence[Item]) -> tuple[Item, ...]:
    return tuple(steps) if len(steps) <= MAX_STEPS else (*steps[: MAX_STEPS - 1], steps[-1])
