"""The rule about a DAG that differs between two parses. It compares what Airflow would store."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dag_guardrails._findings import Finding, Place, Problem, Unchecked

RULE = "unstable-dag"
NAMES_SHOWN = 3
#: Airflow 2 stores this for @task.bash. Its parses are forks of one process, and share the address.
_NOT_SET = re.compile(r"<airflow\.utils\.types\.ArgNotSet object at 0x[0-9a-f]+>")
#: By dag_id. None if Airflow could not serialize that DAG.
Snapshots = Mapping[str, str | None]


def snapshots(dags: Sequence[Any]) -> Snapshots:
    """DAGs with the same id are left out, because their order differs between two parses."""
    counts = Counter(dag.dag_id for dag in dags)
    return {dag.dag_id: _snapshot(dag) for dag in dags if counts[dag.dag_id] == 1}


def _snapshot(dag: Any) -> str | None:
    from airflow.serialization import serialized_objects

    # Airflow 3.2 gave the class its new name.
    serializer = getattr(serialized_objects, "DagSerialization", None)
    try:
        text = json.dumps((serializer or serialized_objects.SerializedDAG).to_dict(dag)["dag"])
    except Exception:
        return None
    return _NOT_SET.sub("NOTSET", text)


def results(
    file: str, first: Snapshots, second: Snapshots | None, places: Mapping[str, Place]
) -> Iterator[Finding | Unchecked]:
    """`second` is None if the file loaded only the first time."""
    if second is not None and first.keys() != second.keys():
        text = (
            "The file gave DAGs with other ids when it was parsed again. Airflow marks a DAG as "
            "stale when its id is gone, and a new id has no history. Use fixed ids."
        )
        yield Problem(RULE, text, "warning", subject="dag_id").at(Place(file))
    for dag_id, before in first.items():
        if second is None:
            yield Unchecked(RULE, dag_id, None, "the file did not load a second time")
        elif dag_id not in second:
            continue
        elif before is None or (after := second[dag_id]) is None:
            reason = (
                "Airflow could not serialize the DAG here. If it uses a plugin, set plugins-folder"
            )
            yield Unchecked(RULE, dag_id, None, reason)
        elif before != after and (names := _differences(json.loads(before), json.loads(after))):
            more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
            # No value is shown, because it could be a secret.
            text = (
                f"The DAG was different when its file was parsed again, in "
                f"{', '.join(names[:NAMES_SHOWN])}{more}. Airflow stores it again after each such "
                "change. Look for the current time, a random value, the order of a set, or an "
                "object with no stable repr. Use a constant or a template."
            )
            yield Problem(RULE, text, "warning").at(places[dag_id], dag_id)


def _differences(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """The DAG's own fields come first, since tasks inherit from them."""
    old, new = (_tasks_by_id(each.pop("tasks", [])) for each in (before, after))
    if old.keys() != new.keys():
        return ["the ids of its tasks"]
    own = _fields(before, after)
    inherited = {*own, *_fields(_default_args(before), _default_args(after))}
    return own + [
        f"{field} of the task {task_id}"
        for task_id in sorted(old)
        for field in _fields(old[task_id], new[task_id])
        if field not in inherited
    ]


def _tasks_by_id(tasks: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    unwrapped = [task.get("__var", task) for task in tasks]
    return {fields["task_id"]: fields for fields in unwrapped}


def _default_args(dag: Mapping[str, Any]) -> Mapping[str, Any]:
    return dict(dag.get("default_args", {}).get("__var", {}))


def _fields(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    keys = sorted(before.keys() | after.keys())
    return [key for key in keys if _sorted(before.get(key)) != _sorted(after.get(key))]


def _sorted(value: Any) -> Any:
    """Airflow 3 ignores the order of a list of strings when it compares two versions."""
    if isinstance(value, dict):
        return {key: _sorted(each) for key, each in value.items()}
    if isinstance(value, list):
        is_strings = all(isinstance(each, str) for each in value)
        return sorted(value) if is_strings else [_sorted(each) for each in value]
    # NaN is not equal to itself.
    return repr(value)
