"""Writes a history file, one run at a time, so that an interrupted export can continue."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from dag_triage import phrases
from dag_triage.errors import ForbiddenError, NotFoundError, TriageError
from dag_triage.model import RunKey
from dag_triage.sources import history_file
from dag_triage.sources.api import Api
from dag_triage.sources.listing import ChangingError, TooLongError
from dag_triage.sources.rest_history import Line, RestHistory

#: An interrupt loses at most the work on so many runs.
RUNS_AT_A_TIME = 8
MAX_DAYS = 36_500
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Progress(Protocol):
    def __call__(self, text: str, *, always: bool = False) -> None:
        """Unless `always` is set, the next text may replace this one."""


class Summary(NamedTuple):
    since: datetime
    until: datetime
    runs: int
    tries: int
    gaps: list[str]
    #: Where the history file that was there before has been kept.
    earlier: Path | None


@dataclass
class _Written:
    """The part of an unfinished file that is whole."""

    header: Line
    size: int = 0
    dags: set[str] = field(default_factory=set)
    runs: set[RunKey] = field(default_factory=set)
    tries: int = 0


def start_of_period(text: str, now: datetime) -> datetime:
    """`text` is an age or a time. A time with no zone is in UTC, as in Airflow's own commands."""
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdwSHDW])", text.strip()):
            since = now - timedelta(**{_UNITS[age[2].lower()]: float(age[1])})
        else:
            since = datetime.fromisoformat(text.strip())
            since = since.replace(tzinfo=since.tzinfo or UTC)
    except (ValueError, OverflowError):
        raise TriageError(
            "--since takes an age such as 90m, 12h, 7d or 2w, or a time such as 2026-03-01 or "
            f"2026-03-01T06:00+01:00. It is {text!r}."
        ) from None
    if since > now:
        raise TriageError(f"--since is in the future: Airflow's time is {phrases.moment(now)}.")
    return max(since, now - timedelta(days=MAX_DAYS))


def require_replaceable(path: Path) -> None:
    """A misspelt path must not cost the user another file."""
    for each in (path, history_file.part_of(path), _earlier(path)):
        if each.exists() and not each.is_file():
            raise TriageError(f"{each} is not a file. Give --output the name of a file.")
        with _writing(each), contextlib.suppress(FileNotFoundError), each.open("rb") as file:
            if (start := file.read(20)) and not b'{"type": "history", '.startswith(start):
                raise TriageError(f"{each} exists, and is not a history file. Choose another name.")


def write(api: Api, since_text: str, path: Path, progress: Progress) -> Summary:
    source, part, now = RestHistory(api), history_file.part_of(path), api.transport.now()
    header = {
        "type": "history",
        "format": history_file.FORMAT,
        "url": str(api.transport.url),
        "airflow": api.release,
        "option": since_text.strip(),
        "since": start_of_period(since_text, now).isoformat(),
        "until": now.isoformat(),
    }
    gaps: list[str] = []
    with _writing(part):
        done = _written(part, header)
    since, until = (datetime.fromisoformat(done.header[key]) for key in ("since", "until"))
    if done.size:
        began = phrases.moment(until.replace(microsecond=0))
        progress(f"Continuing the export of {began}. Runs so far: {len(done.runs):,}.", always=True)
    progress("Listing the runs.", always=True)
    runs = source.runs(since, until)
    missing = [run for run in runs if (run["dag_id"], run["run_id"]) not in done.runs]
    total = len(done.runs) + len(missing)

    def with_tries(run: Line) -> list[Line]:
        try:
            tries = source.tries(run)
        except NotFoundError:
            gaps.append(
                f"The run {run['run_id']} of {run['dag_id']} was deleted during the export."
            )
        except (ChangingError, TooLongError):
            gaps.append(
                f"The run {run['run_id']} of {run['dag_id']} is left out. Its list of task "
                "instances was too long, or kept changing."
            )
        else:
            # The run comes last, so its line shows that all its tries are in the file.
            return [*tries, run | {"tries": len(tries)}]
        return []

    with _writing(part), part.open("ab") as file:
        file.truncate(done.size)
        _append(file, [] if done.size else [header])
        for first in range(0, len(missing), RUNS_AT_A_TIME):
            batch = missing[first : first + RUNS_AT_A_TIME]
            new_dags = sorted({run["dag_id"] for run in batch} - done.dags)
            _append(file, api.map(source.dag, new_dags))
            done.dags.update(new_dags)
            for lines in filter(None, api.map(with_tries, batch)):
                _append(file, lines)
                done.runs.add((lines[-1]["dag_id"], lines[-1]["run_id"]))
                done.tries += len(lines) - 1
            progress(f"Runs: {len(done.runs):,} of {total:,}. Tries: {done.tries:,}.")
        try:
            _append(file, source.pools())
        except ForbiddenError:
            gaps.append("This user may not read the pools, so their sizes are not known.")
        _append(file, [{"type": "end", "runs": len(done.runs), "gaps": gaps}])
    with _writing(path):
        earlier = path.replace(_earlier(path)) if path.exists() and path.stat().st_size else None
        part.replace(path)
    return Summary(since, until, len(done.runs), done.tries, gaps, earlier)


def _earlier(path: Path) -> Path:
    return path.with_name(f"{path.name}.old")


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TriageError(
            f"Cannot write {path}: {error.strerror}. Check the folder and its free space."
        ) from None


def _append(file: BinaryIO, lines: Iterable[Line]) -> None:
    file.write("".join(f"{json.dumps(line)}\n" for line in lines).encode())
    file.flush()


def _written(part: Path, header: Line) -> _Written:
    """Everything up to the last whole run. A kill can cut the file anywhere."""
    with contextlib.suppress(FileNotFoundError), part.open("rb") as file:
        if not (first := file.readline()).endswith(b"\n"):
            return _Written(header)
        done = _Written(dict(history_file.header(part, first)), size=len(first))
        if any(done.header.get(key) != header[key] for key in ("url", "option")):
            raise TriageError(
                f"{part} is an unfinished export of {done.header.get('url')}, with --since "
                f"{done.header.get('option')}. To continue it, use those. Otherwise delete it."
            )
        size, dags = done.size, set()
        with contextlib.suppress(ValueError, KeyError, TypeError):
            for text in file:
                line, size = json.loads(text), size + len(text)
                if line["type"] == "dag":
                    dags.add(line["dag_id"])
                elif line["type"] == "run" and text.endswith(b"\n"):
                    done.size, done.tries = size, done.tries + line["tries"]
                    done.runs.add((line["dag_id"], line["run_id"]))
                    done.dags |= dags
                    dags = set()
        return done
    return _Written(header)
