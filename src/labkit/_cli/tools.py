"""Airflow's own tools from a terminal: its CLI, its task logs, its REST API and SQL."""

import json
import re
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labkit._clients.airflow import route
from labkit._control import commands
from labkit._errors import LabError
from labkit._stack.stack import Stack

if TYPE_CHECKING:
    from labkit._notebook.session import Session

#: Every word goes to Airflow, including --help.
AS_TYPED = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
#: The list of places where Airflow looked for the log, and the marks of the UI's other folds.
_FOLDED = re.compile(
    r"^::group::Log message source(?s:.*?)::endgroup::\n|^.*::(end)?group::.*\n", re.MULTILINE
)
_LATEST_TRY = """
    SELECT run_id, map_index, try_number FROM task_instance
    WHERE (dag_id, task_id) = (%(dag)s, %(task)s) AND try_number > 0
      AND start_date IS NOT NULL
      AND run_id = coalesce(%(run)s, run_id) AND map_index = coalesce(%(index)s, map_index)
    ORDER BY start_date DESC LIMIT 1"""


def airflow(context: typer.Context) -> None:
    """Run Airflow's CLI in the stack, as in `./labctl airflow dags list`."""
    stack = Stack.current()
    stack.require_running(untouched_only=True)
    result = commands.airflow_as_typed(stack, context.args or ["--help"])
    sys.stdout.write(result.output)
    if "EOFError" in result.output:
        raise LabError("\nThis command asks a question, which you cannot answer here. Add --yes.")
    raise typer.Exit(result.exit_code)


def sql(
    query: Annotated[str, typer.Argument(help="A read-only query, in quotes.")],
    database: Annotated[str, typer.Option(help="Such as analytics or orders.")] = "airflow",
) -> None:
    """Run a read-only query. The default database is Airflow's."""
    rows = _session().sql(query, database=database)
    cells = rows.convert_dtypes().astype(object).where(rows.notna(), "NULL")
    print(cells.to_string(index=False) if len(rows) else "No rows.")


def rest(
    method: Annotated[str, typer.Argument(help="Such as GET or PATCH.")],
    path: Annotated[str, typer.Argument(help="What follows /api/v2, such as /pools.")],
    body: Annotated[str | None, typer.Option("--json", help="The request's body.")] = None,
) -> None:
    """Send one signed-in request to Airflow's REST API. Exits 1 if Airflow refuses it."""
    try:
        sent = None if body is None else json.loads(body)
    except (ValueError, RecursionError) as error:
        raise LabError(f"--json is not JSON: {error}. Put it in single quotes.") from None
    response = _session().rest(method, path, json=sent)
    is_json = response.content and "json" in response.headers.get("content-type", "")
    text = json.dumps(response.json(), indent=2) if is_json else response.text
    if not response.is_success:
        raise LabError(f"Airflow answered {response.status_code}.\n{text}")
    print(text or f"Airflow answered {response.status_code}.")


def task_log(
    dag_id: str,
    task_id: str,
    run_id: Annotated[str | None, typer.Option(help="Default: where it last started.")] = None,
    map_index: Annotated[int | None, typer.Option(help="For a mapped task.")] = None,
    try_number: Annotated[int | None, typer.Option("--try", help="Default: the last.")] = None,
) -> None:
    """Print a task's log, as Airflow's UI shows it."""
    session, wanted = _session(), {"dag": dag_id, "task": task_id}
    found = session.sql(_LATEST_TRY, wanted | {"run": run_id, "index": map_index})
    if found.empty:
        raise LabError(
            f"No such instance of {dag_id}.{task_id} has started, so there is no log. "
            f"`./labctl airflow tasks list {dag_id}` shows the DAG's tasks."
        )
    run, index, last = found.iloc[0]
    number = last if try_number is None else try_number
    if not 1 <= number <= last:
        raise LabError(f"This instance has the tries 1 to {last}.")
    path = route("dags", dag_id, "dagRuns", run, "taskInstances", task_id, "logs", str(number))
    answer = session.rest("GET", path, params={"map_index": int(index), "full_content": True})
    if not answer.is_success:
        raise LabError(f"Airflow has no log of try {number}: {answer.text}")
    print(f"Run {run}, map index {index}, try {number} of {last}")
    log = "".join(f"{_log_line(entry)}\n" for entry in answer.json()["content"])
    print(_FOLDED.sub("", log).strip() or "This try has no log. --try shows an earlier one.")


def _log_line(entry: dict[str, Any]) -> str:
    lines = [" ".join(str(entry[k]) for k in ("timestamp", "level", "event") if entry.get(k))]
    for error in reversed(entry.get("error_detail") or []):
        frames = error.get("frames", [])
        lines += [f"    {f['filename']}, line {f['lineno']}, in {f['name']}" for f in frames]
        lines.append(f"  {error['exc_type']}: {error['exc_value']}")
    return "\n".join(lines)


def _session() -> "Session":
    # Slow to import, so not for every command.
    from labkit._control.context import Context
    from labkit._notebook.session import Session

    return Session(Context(Stack.current(), "a command in a terminal"))
