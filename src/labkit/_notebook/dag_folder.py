"""`lab.dag_folder`: Airflow's DAG folder, for files that are too many or too broken for `%%dag`."""

from collections.abc import Mapping

from labkit._arguments import checked
from labkit._control import cleanup, commands, reconfigure, stack_files
from labkit._control.context import Context
from labkit._control.dag_files import FOLDER
from labkit._control.stack_files import MAX_FILES
from labkit._errors import LabError


@checked
class DagFolder:
    def __init__(self, context: Context) -> None:
        self._context = context

    def write(self, files: Mapping[str, str]) -> None:
        """Save each text under its path, like `finance/report.py`. Does not wait for Airflow."""
        if not 0 < len(files) <= MAX_FILES:
            raise LabError(f"Give a dictionary of 1 to {MAX_FILES} file names and their texts.")
        stack_files.require_plain(files)
        with self._context.working() as clients:
            stack_files.write_many(clients.stack, FOLDER, files)

    def remove(self, *names: str) -> None:
        """Delete the files, if they exist. Airflow will mark their DAGs as stale."""
        stack_files.require_plain(names)
        with self._context.working() as clients:
            paths = [f"{FOLDER}/{name}" for name in names]
            commands.run(clients.stack, stack_files.HOST, ["rm", "-f", *paths])

    def delete(self, *dag_ids: str) -> None:
        """Stop these DAGs, and delete their files, runs and backfills, if they exist.

        When such a DAG is saved again, its schedule starts from the beginning.
        """
        with self._context.working():
            self._context.dags.delete(*dag_ids)

    def clear(self) -> None:
        """Stop every run, and delete every file and DAG."""
        with self._context.working() as clients:
            changes = clients.stack.changes
            plan = {name: changes.settings(name) for name in changes.read()}
            # With settings of its own it may be parsing, and would bring back what is deleted.
            if busy := "dag-processor" in changes.running():
                changes.note("dag-processor", plan["dag-processor"], ready=False)
                clients.stack.runtime.kill("dag-processor")
            cleanup.remove_dags(clients, self._context.dags)
            if busy:
                reconfigure.launch(clients, plan)
