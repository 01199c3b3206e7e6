"""What a replay is asked: the options, and their check against the history."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import NamedTuple

from dag_triage import phrases
from dag_triage.errors import TriageError
from dag_triage.history import History
from dag_triage.model import Facts

MAX_SWEEP = 20
_SIZE = r"-1|\d{1,9}"


class Move(NamedTuple):
    #: Both are patterns, such as `load_*`.
    dag_id: str
    task_id: str
    pool: str

    def covers(self, dag_id: str, task_id: str) -> bool:
        return fnmatchcase(dag_id, self.dag_id) and fnmatchcase(task_id, self.task_id)


class Sweep(NamedTuple):
    pool: str
    sizes: Sequence[int]


@dataclass(frozen=True)
class Question:
    sizes: Mapping[str, int] = field(default_factory=dict)
    moves: Sequence[Move] = ()
    sweep: Sweep | None = None
    #: Where the pools had other sizes during the history than at the export.
    past_sizes: Mapping[str, int] = field(default_factory=dict)
    facts: Facts = field(default_factory=Facts)


def sizes(option: str, texts: Sequence[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for text in texts:
        name, _, size = (part.strip() for part in text.rpartition("="))
        if not name or not re.fullmatch(_SIZE, size, re.ASCII):
            raise TriageError(f"{option} takes NAME=SLOTS, like warehouse=8, and not {text!r}.")
        if found.setdefault(name, int(size)) != int(size):
            raise TriageError(f"{option} gives {name} two sizes. To compare sizes, use --sweep.")
    return found


def move(text: str) -> Move:
    if not (found := re.fullmatch(r"\s*([^:=\s]+)(?::([^=\s]+))?\s*=\s*(\S.*?)\s*", text)):
        raise TriageError(f"--move takes DAG_ID=POOL or DAG_ID:TASK_ID=POOL, and not {text!r}.")
    return Move(found[1], found[2] or "*", found[3])


def sweep(text: str) -> Sweep:
    name, _, listed = text.rpartition("=")
    parts = listed.replace(",", " ").split()
    if not name.strip() or not parts or not all(re.fullmatch(r"[0-9]{1,9}", n) for n in parts):
        raise TriageError(f"--sweep takes NAME=A,B…, like warehouse=4,8,16, and not {text!r}.")
    if len(values := sorted({int(each) for each in parts})) > MAX_SWEEP:
        raise TriageError(f"--sweep takes up to {MAX_SWEEP} sizes, since each is a whole replay.")
    return Sweep(name.strip(), values)


def past_sizes(history: History, given: Mapping[str, int]) -> dict[str, int]:
    """Each pool's size during the history, if it is known."""
    if not given.keys() <= history.pools.keys():
        known = {*history.pools, *(each.pool for run in history.runs for each in run.tries)}
        for name in given:
            require_known(name, known, "The history has no pool")
    return {name: pool.slots for name, pool in history.pools.items()} | dict(given)


def require_known(name: str, known: Collection[str], complaint: str) -> None:
    if name not in known:
        nearest = get_close_matches(name, list(known), n=1)
        fix = f"Did you mean {nearest[0]}?" if nearest else f"There are: {phrases.names(known)}."
        raise TriageError(f"{complaint} {name}. {fix}")
