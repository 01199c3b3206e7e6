"""Reads a history file. README.md describes its lines."""

import json
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from dag_triage.errors import TriageError
from dag_triage.history import Dag, History, Run, Try
from dag_triage.model import Pool, Task
from dag_triage.sources.source import with_upstream

FORMAT = 1
#: About 5,000,000 tries.
MAX_BYTES = 2 * 10**9
#: The longest line is a DAG's graph.
MAX_LINE = 50 * 10**6
_AGAIN = "Write it again with `dag-triage export`."

Line = Mapping[str, Any]


def part_of(path: Path) -> Path:
    """Where an export is written until it is complete."""
    return path.with_name(f"{path.name}.part")


def header(path: Path, first_line: str | bytes) -> Line:
    try:
        line = json.loads(first_line)
    except (ValueError, RecursionError):
        line = None
    if not isinstance(line, dict) or line.get("type") != "history":
        raise TriageError(
            f"{path} is not a history file, because its first line is not the header of one. If it "
            "is compressed, unpack it. Otherwise write one with `dag-triage export`."
        )
    if line.get("format") != FORMAT:
        raise TriageError(
            f"{path} has format {line.get('format')!r}, and this dag-triage reads format {FORMAT}. "
            "It was written by a newer dag-triage, so upgrade this one."
        )
    return line


def read(path: Path) -> History:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise TriageError(
                f"{path} has {size:,} bytes, and the limit is {MAX_BYTES:,}. Export less."
            )
        with path.open("rb") as file:
            lines = iter(lambda: file.readline(MAX_LINE), b"")
            if (first := next(filter(bytes.strip, lines), None)) is None:
                raise TriageError(f"{path} is empty. {_AGAIN}")
            return _history(path, header(path, first), lines)
    except OSError as error:
        if isinstance(error, FileNotFoundError) and part_of(path).exists():
            raise TriageError(
                f"The export to {path} has not finished. Run the same `dag-triage export` command "
                "again, and it will continue."
            ) from None
        raise TriageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _history(path: Path, head: Line, lines: Iterable[bytes]) -> History:
    pools: dict[str, Pool] = {}
    dags: dict[str, Dag] = {}
    runs: list[Run] = []
    tries: list[Try] = []
    history, number, text = None, 1, b"\n"
    try:
        for number, text in enumerate(lines, 2):
            if text.isspace():
                continue
            line = json.loads(text)
            if history:
                raise TriageError(f"{path} goes on after its last line. Give one export at a time.")
            if (kind := line["type"]) == "try":
                tries.append(_try(line))
            elif kind == "run":
                _require_count(path, number, len(tries), line["tries"], "tries")
                runs.append(_run(line, tries))
                tries = []
            elif kind == "dag":
                dags[_text(line["dag_id"])] = _dag(line)
            elif kind == "pool":
                pools[_text(line["name"])] = Pool(int(line["slots"]), line["include_deferred"])
            elif kind == "end":
                _require_count(path, number, len(runs), line["runs"], "runs")
                url, release = _text(head["url"]), _text(head["airflow"])
                since, until = (_seconds(head[key]) for key in ("since", "until"))
                gaps = [_text(each) for each in line["gaps"]]
                history = History(url, release, since, until, pools, dags, runs, gaps)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        if text.endswith(b"\n"):
            raise TriageError(f"Line {number:,} of {path} is damaged. {_AGAIN}") from None
    if history is None:
        raise TriageError(
            f"{path} is cut off at line {number:,}: it has no last line. An export or a copy was "
            f"interrupted. Copy it again, or run `dag-triage export` again."
        )
    return history


def _require_count(path: Path, number: int, found: int, stated: int, things: str) -> None:
    if found != stated:
        raise TriageError(
            f"Line {number:,} of {path} should follow {stated} {things}, and it follows {found}. "
            f"Lines have been added, removed or sorted. {_AGAIN}"
        )


#: One copy of each name, for a million lines. It also refuses anything but a string.
_text = sys.intern


def _seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _time(text: str | None) -> float | None:
    return None if text is None else datetime.fromisoformat(text).timestamp()


def _try(line: Line) -> Try:
    state = line["state"]
    return Try(
        _text(line["task_id"]),
        int(line["map_index"]),
        int(line["try_number"]),
        state and _text(state),
        _text(line["pool"]),
        max(int(line["pool_slots"]), 1),
        int(line["priority"]),
        _text(line["operator"]),
        _time(line["scheduled"]),
        _time(line["queued"]),
        _time(line["start"]),
        _time(line["end"]),
    )


def _run(line: Line, tries: list[Try]) -> Run:
    dag_id, run_id, state, kind = (
        _text(line[k]) for k in ("dag_id", "run_id", "state", "run_type")
    )
    date, due, start, end = (_time(line[key]) for key in ("logical_date", "due", "start", "end"))
    return Run(dag_id, run_id, state, kind, date, due, start, end, tries)


def _dag(line: Line) -> Dag:
    given = line["tasks"]
    tasks = {
        _text(task_id): Task(
            downstream=frozenset(map(_text, task["downstream"])),
            trigger_rule=_text(task["trigger_rule"]),
            depends_on_past=task["depends_on_past"],
            wait_for_downstream=task["wait_for_downstream"],
            retry_delay=task["retry_delay"] and float(task["retry_delay"]),
            backs_off=task["backs_off"],
        )
        for task_id, task in (given or {}).items()
    }
    return Dag(
        line["max_active_tasks"] and int(line["max_active_tasks"]),
        line["max_active_runs"] and int(line["max_active_runs"]),
        bool(line["has_task_limits"]),
        None if given is None else with_upstream(tasks),
        frozenset(task_id for task_id in tasks if given[task_id]["is_mapped"]),
    )
