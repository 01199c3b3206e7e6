"""The rules about how files load. Only the command and `check` can apply them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from dag_guardrails import _rules
from dag_guardrails._findings import Finding, Place, Problem
from dag_guardrails._settings import Settings

_SUPPLY = "Set AIRFLOW_VAR_… and AIRFLOW_CONN_… for the check"
_WAIVE = "write `# guardrails: allow import-error -- REASON` in the file"


def import_error(what: str) -> Problem:
    return Problem(
        "import-error",
        f"The file {what}, so Airflow will not load its DAGs. Correct it, and keep slow or "
        "risky code inside tasks.",
    )


def too_slow(setting: str) -> str:
    return f"takes longer to import than {setting} allows"


def findings(
    file: str,
    dags: Sequence[Any],
    errors: Mapping[str, str],
    attempts: Sequence[tuple[str, Place]],
    settings: Settings,
) -> tuple[list[Finding], bool]:
    """What is wrong with one load, and whether it passed only with the file's fallback values."""
    failures = [(_cause(text, settings), _place(path, text)) for path, text in errors.items()]
    if not attempts:
        found = [import_error(what).at(*place) for what, place in failures]
        return _rules.standing(found, settings), False
    # After a stopped connection an error was probably caused by the check, so this comes first.
    if found := _rules.standing(_connections(attempts), settings):
        return found, False
    if failures:
        found = [_failed_offline(what).at(*place) for what, place in failures]
    elif not dags:
        found = [_empty("no DAG").at(file, None)]
    else:
        without_tasks = _empty("a DAG with no tasks")
        found = [without_tasks.at(d.fileloc, None, d.dag_id) for d in dags if not d.tasks]
    return _rules.standing(found, settings), not failures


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
            files = sorted({shown(file) for file, _ in all_places})
            problem = Problem(
                "duplicate-dag-id",
                f"{len(all_places):,} DAGs have the id {dag_id}, in {' and '.join(files[:2])}"
                f"{' and other files' * (len(files) > 2)}. Airflow keeps only one of them at a "
                "time, and which one can change at each parse. Give each its own dag_id.",
            )
            found += [problem.at(*place, dag_id) for place in all_places]
    return _rules.standing(found, settings)


def _connections(attempts: Sequence[tuple[str, Place]]) -> list[Finding]:
    found: dict[Place, Finding] = {}
    for what, place in attempts:
        problem = Problem(
            "top-level-network",
            f"The file {what} as it is imported, which will happen at every parse and every "
            "task start. The check stopped the attempt. Move it into a task or a template.",
        )
        found.setdefault(place, problem.at(*place))
    return list(found.values())


def _failed_offline(what: str) -> Problem:
    return Problem(
        "import-error",
        f"After the check stopped a connection or a read, the file {what}, so its DAGs were not "
        f"checked. {_SUPPLY}, or give the file a fallback. To accept it unchecked, {_WAIVE}.",
    )


def _empty(what: str) -> Problem:
    return Problem(
        "import-error",
        f"After the check stopped a connection or a read, the file gave {what}. Anything that it "
        f"would make from the real value was not checked. {_SUPPLY}. If nothing is missing, "
        f"{_WAIVE}.",
        "warning",
    )


def _cause(traceback: str, settings: Settings) -> str:
    if "AirflowTaskTimeout" in traceback:
        own = settings.parse_timeout is not None
        return too_slow("parse-timeout" if own else "Airflow's dagbag_import_timeout")
    raised = re.findall(r"^(?:\w+\.)*(\w+(?:: .*)?)$", traceback, re.MULTILINE)
    return f"fails with `{(raised or [traceback.strip()])[-1][:300]}`"


def _place(file: str, traceback: str) -> Place:
    lines = re.findall(rf'File "{re.escape(file)}", line (\d+)', traceback)
    return file, int(lines[-1]) if lines else None
