"""`lab.guardrails`: the checkout's dag-guardrails, as a command and inside the live Airflow."""

import re
import subprocess
from collections.abc import Mapping

from labkit._arguments import checked
from labkit._control import cleanup, commands, config_folder, reconfigure, stack_files
from labkit._control.context import Context
from labkit._control.dag_files import FOLDER
from labkit._errors import LabError
from labkit._stack.changes import Settings
from labkit._stack.services import TABLE
from labkit._stack.stack import Stack

_PROGRAM = "dag-guardrails"
_WORK = "lab/guardrails"
_REPOSITORY = f"{_WORK}/repository"
_RUN = f"""export PYTHONPATH="$PWD/{_WORK}" && cd {_REPOSITORY} \
    && exec python -B -P -m dag_guardrails "$@" """


@checked
class Guardrails:
    def __init__(self, context: Context) -> None:
        self._context = context

    def run(
        self, command: str, *, files: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Run a `dag-guardrails …` command in a new folder that holds `files`, by path and text.

        If `files` has no folder `dags`, Airflow's DAG folder is copied there. No shell is used.
        """
        program, *arguments = commands.words(command)
        if program != _PROGRAM:
            raise LabError(f"lab.guardrails.run takes a command like '{_PROGRAM} check dags'.")
        stack_files.require_plain(files := files or {})
        with self._context.working() as clients:
            stack = clients.stack
            stack_files.delete(stack, _WORK)
            # Sent apart, so that the package takes nothing from the size that `files` may have.
            stack_files.write_many(stack, _WORK, _package(stack))
            stack_files.write_many(stack, _REPOSITORY, files)
            if not any(name.startswith("dags/") for name in files):
                copy = ["sh", "-c", 'mkdir -p "$1" && cp -R "$0" "$1"', FOLDER]
                commands.run(stack, stack_files.HOST, [*copy, _REPOSITORY])
            result = stack.runtime.execute(
                stack_files.HOST, ["sh", "-c", _RUN, _PROGRAM, *arguments]
            )
        # The path of the stack's files differs between the runtimes, and is not useful.
        output = re.sub(rf"/[^\n\"`:]*?/{_REPOSITORY}/", "", result.output)
        return subprocess.CompletedProcess(command, result.exit_code, output.strip())

    def read(self, path: str) -> str:
        """The text of a file in the folder of the latest `run`, such as a new baseline."""
        stack_files.require_plain([path])
        with self._context.working(only_reads=True) as clients:
            result = clients.stack.runtime.execute(
                stack_files.HOST, ["cat", f"{_REPOSITORY}/{path}"]
            )
        if result.exit_code != 0:
            raise LabError(f"The latest lab.guardrails.run left no file {path}. See its `stdout`.")
        return result.output

    def install(self, files: Mapping[str, str]) -> None:
        """Put the package and `files` in `$AIRFLOW_HOME/config`, and restart what reads DAG files.

        `lab.services.configure` removes them again, and so does any set-up cell.
        """
        with self._context.working() as clients:
            stack = clients.stack
            stack_files.require_plain(files)
            package = _package(stack)
            wanted: dict[str, Settings] = {"dag-processor": {}, "scheduler": {}}
            wanted |= stack.changes.running()
            readers = [name for name in wanted if TABLE[name].reads_dags]
            plan = config_folder.marked(wanted, readers, {**package, **files})
            if reconfigure.outdated(clients, plan):
                cleanup.stop_runs(clients)
                config_folder.install(clients, plan, package, files)


def _package(stack: Stack) -> dict[str, str]:
    folder = stack.workspace.root / "guardrails" / "src" / "dag_guardrails"
    return {f"{folder.name}/{file.name}": file.read_text("utf-8") for file in folder.glob("*.py")}
