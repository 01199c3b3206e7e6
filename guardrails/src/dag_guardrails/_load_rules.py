"""The rules about how files load. Only the command and `check` can apply them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dag_guardrails import _import_advice, _rules, _waivers
from dag_guardrails._findings import Finding, Place, Problem
from dag_guardrails._settings import Settings

_SUPPLY = "Give the check Airflow's exports, with --variables and --connections"
_ANSWER = "To load the DAGs with the real value, pass --variables or --connections."
_WAIVE = "write `# guardrails: allow import-error -- REASON` in the file"
_CORRECT = "So Airflow will not load its DAGs. Correct it, and keep slow or risky code in tasks."


class Attempt(NamedTuple):
    what: str
    place: Place
    stopped: bool


def import_error(what: str, subject: str, advice: str | None = None) -> Problem:
    return Problem("import-error", f"The file {what}. {advice or _CORRECT}", subject=subject)


def too_slow(setting: str) -> Problem:
    return import_error(f"takes longer to import than {setting} allows", "timeout")


def findings(
    file: str,
    dags: Sequence[Any],
    errors: Mapping[str, str],
    attempts: Sequence[Attempt],
    settings: Settings,
    masked: Callable[[str], str],
) -> tuple[list[Finding], bool]:
    """What is wrong with one load, and whether it passed only with the file's fallback values."""
    reads = [
        (attempt.stopped, found)
        for attempt, found in _connections(attempts, masked)
        if _stands(found, settings)
    ]
    stopped = any(attempt.stopped for attempt in attempts)
    rest = [
        _failure(text, path, settings, masked, offline=stopped).at(_place(path, text))
        for path, text in errors.items()
    ]
    if stopped and not errors:
        without_tasks = _empty("a DAG with no tasks")
        rest = [without_tasks.at(Place(d.fileloc), d.dag_id) for d in dags if not d.tasks]
        rest += [] if dags else [_empty("no DAG").at(Place(file))]
    found, rest = [each for _, each in reads], _rules.standing(rest, settings)
    # After a stopped connection, an error was probably caused by the check. So only the connection
    # is reported, unless a baseline may accept that, or the error has a cause of its own.
    has_own_cause = any(_import_advice.advice(t, path, settings) for path, t in errors.items())
    if any(was_stopped for was_stopped, _ in reads) and not (has_own_cause or settings.baseline):
        return found, False
    return found + rest, stopped and not errors


def duplicates(
    definitions: Iterable[Sequence[tuple[str, Place]]],
    settings: Settings,
    shown: Callable[[str], str],
) -> list[Finding]:
    """`definitions` has a list for each file. A DAG that several of them import counts once."""
    made: Counter[tuple[str, Place]] = Counter()
    for each in definitions:
        for definition, count in Counter(each).items():
            made[definition] = max(made[definition], count)
    places: dict[str, list[Place]] = defaultdict(list)
    for dag_id, place in made.elements():
        places[dag_id].append(place)
    found = []
    for dag_id, all_places in places.items():
        if len(all_places) > 1:
            files = sorted({shown(place.file) for place in all_places})
            problem = Problem(
                "duplicate-dag-id",
                f"{len(all_places):,} DAGs have the id {dag_id}, in {' and '.join(files[:2])}"
                f"{' and other files' * (len(files) > 2)}. Airflow keeps only one of them at a "
                "time, and which one can change at each parse. Give each its own dag_id.",
            )
            found += [problem.at(place, dag_id) for place in all_places]
    return _rules.standing(found, settings)


def _connections(
    attempts: Sequence[Attempt], masked: Callable[[str], str]
) -> list[tuple[Attempt, Finding]]:
    found: dict[object, tuple[Attempt, Finding]] = {}
    for attempt in attempts:
        what, place, stopped = attempt
        is_read = what.startswith("reads")
        # A stopped read goes on to connect, and a client tries several addresses.
        if not is_read and place in found:
            continue
        what = what if is_read else masked(what)
        outcome = "The check answered from the export."
        if stopped:
            outcome = f"The check stopped the attempt. {_ANSWER * is_read}".strip()
        problem = Problem(
            "top-level-network",
            f"The file {what} as it is imported, which will happen at every parse and every "
            f"task start. Move it into a task or a template. {outcome}",
            subject=what,
        )
        finding = problem.at(place)
        if is_read and place.related and place.related.role == "made at":
            finding = replace(finding, related=replace(place.related, role="read at"))
        found[place] = found[place, what] = attempt, finding
    return [pair for key, pair in found.items() if not isinstance(key, Place)]


def _stands(read: Finding, settings: Settings) -> bool:
    """The file that calls a helper can waive what the helper does for it."""
    waived = read.related is not None and _waivers.waives(read.related.file, read)
    return bool(_rules.standing([read], settings)) and not waived


def _failure(
    traceback: str, path: str, settings: Settings, masked: Callable[[str], str], *, offline: bool
) -> Problem:
    if "AirflowTaskTimeout" in traceback:
        own = settings.parse_timeout is not None
        return too_slow("parse-timeout" if own else "Airflow's dagbag_import_timeout")
    # The first line after the last frame. An exception's own text can have further lines.
    ending = masked(traceback).rpartition('\n  File "')[2]
    raised = re.findall(r"^(?:\w+\.)*(\w+(?:: .*)?)$", ending, re.MULTILINE)
    error = (raised or [masked(traceback).strip()])[0][:300]
    what, kind = f"fails with `{error}`", error.partition(":")[0]
    # So that a baseline which accepts one missing module does not accept another.
    if module := re.match(r"ModuleNotFoundError: No module named '([\w.]+)'", error):
        kind = f"{kind}: {module[1]}"
    if (advice := _import_advice.advice(traceback, path, settings)) or not offline:
        return import_error(what, kind, advice)
    return Problem(
        "import-error",
        f"After the check stopped a connection or a read, the file {what}, so its DAGs were not "
        f"checked. {_SUPPLY}, or give the file a fallback. To accept it unchecked, {_WAIVE}.",
        subject=kind,
    )


def _empty(what: str) -> Problem:
    return Problem(
        "import-error",
        f"After the check stopped a connection or a read, the file gave {what}. Anything that it "
        f"would make from the real value was not checked. {_SUPPLY}. If nothing is missing, "
        f"{_WAIVE}.",
        "warning",
    )


def _place(file: str, traceback: str) -> Place:
    lines = re.findall(rf'File "{re.escape(file)}", line (\d+)', traceback)
    return Place(file, int(lines[-1]) if lines else None)
