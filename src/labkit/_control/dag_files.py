"""Puts DAG files where Airflow finds them, and waits until it has parsed each."""

import ast
import contextlib
import copy
import re
from collections.abc import Mapping
from datetime import datetime

from labkit._clients.airflow import route
from labkit._clients.clients import Clients
from labkit._control import dag_deletion, executors, stack_files
from labkit._errors import DagImportError, LabError, StackError
from labkit._evidence import import_errors
from labkit._polling import ticks

FOLDER = "airflow/dags"
#: Above Airflow's stock five minutes between scans of the folder.
PARSE_SECONDS = 400
_PARSE_TIMEOUT = "dag_processor.dag_file_processor_timeout"
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")
_SHARING_A_FILE = """
    SELECT dag_id, relative_fileloc FROM dag WHERE (bundle_name, relative_fileloc) IN (
        SELECT bundle_name, relative_fileloc FROM dag
        WHERE dag_id = ANY(%(dags)s) AND bundle_name = 'dags-folder')"""
_OF_OTHERS = "SELECT relative_fileloc FROM dag WHERE dag_id <> ALL(%s)"


def _header(constants: Mapping[str, object]) -> str:
    """Takes the place of the magic's own line, so that the file's line numbers are the cell's."""
    for name, value in constants.items():
        try:
            literal = ast.literal_eval(repr(value)) == value and "\n" not in repr(value)
        except (ValueError, SyntaxError):
            literal = False
        if not (literal and name.isidentifier()):
            raise LabError(
                f"{name!r} cannot be written into a DAG file. It must be the name of a plain "
                "number, string, list or dictionary."
            )
    assignments = "".join(f"{name} = {value!r}; " for name, value in constants.items())
    return f"{assignments}# Saved from a notebook cell.\n"


class DagFiles:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._metadata = clients.metadata
        #: The text of each file that Airflow has accepted.
        self.sources: dict[str, str] = {}
        #: What `--using` put on the first line of each.
        self.constants: dict[str, Mapping[str, object]] = {}
        #: The texts of the files that only DAG files import or read, by path.
        self.helpers: dict[str, str] = {}
        #: The files whose latest text it has not accepted.
        self.rejected: set[str] = set()
        #: When each file was last written.
        self.saved_at: dict[str, datetime] = {}

    def save(self, dag_id: str, source: str, constants: Mapping[str, object] | None = None) -> None:
        """Return once Airflow has parsed `source` and found the DAG `dag_id` in it."""
        if not _NAME.fullmatch(dag_id):
            raise LabError(
                f"{dag_id!r} is not a DAG id. Use up to 200 letters, digits, dashes, dots and "
                "underscores, as in `%%dag nightly_load`."
            )
        header = _header(constants or {})
        self.sources.pop(dag_id, None)
        self.rejected.add(dag_id)
        if "airflow" not in source.lower() or not re.search("dag|asset", source.lower()):
            raise DagImportError(
                "Airflow skips a file that does not mention both `airflow` and `dag`. A %%dag "
                "cell is a whole file, so it needs its own imports: `from airflow.sdk import dag`."
            )
        if self._clients.stack.changes.is_down("dag-processor"):
            raise LabError(
                "The DAG processor has been killed, so nothing would parse this file. "
                "Start it again with `lab.services.configure({})`."
            )
        filename, since = f"{dag_id}.py", self._metadata.now()
        self.saved_at[dag_id] = since
        try:
            stack_files.write(self._clients.stack, f"{FOLDER}/{filename}", header + source)
            found = self.await_parse(filename, since)
        except KeyboardInterrupt:
            # Its result could otherwise be taken for that of the next text saved under this name.
            self._metadata.disconnect()
            self._withdraw(dag_id)
            raise
        if dag_id not in found:
            # It may have taken those ids from other cells, whose DAGs would now run this text.
            self._withdraw(dag_id)
            self.sources = {name: text for name, text in self.sources.items() if name not in found}
            raise DagImportError(
                f"The cell starts with `%%dag {dag_id}` but defines {', '.join(found)}. "
                "Give the DAG and the first line the same name."
            )
        self.sources[dag_id] = source
        self.constants[dag_id] = copy.deepcopy(dict(constants or {}))
        self.rejected.discard(dag_id)

    def save_again(self, dag_id: str) -> None:
        """Have Airflow parse the same file once more."""
        self.save(dag_id, self.sources[dag_id], self.constants[dag_id])

    def start_again(self, *dag_ids: str) -> None:
        """Delete the DAGs, and save the same texts in this order. Their schedules start again."""
        saved = [(each, self.sources[each], self.constants[each]) for each in dag_ids]
        self.delete(*dag_ids)
        for each in saved:
            self.save(*each)

    def delete(self, *dag_ids: str) -> None:
        """Stop the DAGs, and delete their files, runs and backfills. Other DAGs go on.

        A DAG that shares a file with one of them is deleted too.
        """
        dag_ids = tuple(each for each in dag_ids if _NAME.fullmatch(each))
        rows = self._metadata.rows(_SHARING_A_FILE, {"dags": list(dag_ids)})
        names = sorted({*dag_ids, *(row["dag_id"] for row in rows)})
        if not names:
            return
        # First, so that after an interrupt no check takes a half-deleted DAG for a saved one.
        for name in names:
            for each in (self.sources, self.constants, self.saved_at):
                each.pop(name, None)
            self.rejected.discard(name)
        files = {row["relative_fileloc"] for row in rows}
        # A file that did not load has no DAG. The name can also be that of another DAG's file.
        files |= {f"{name}.py" for name in names} - {
            row["relative_fileloc"] for row in self._metadata.rows(_OF_OTHERS, [names])
        }
        paths = [f"{FOLDER}/{name}" for name in files]
        dag_deletion.stop(self._clients, names)
        # Rows first, as in `_remove`. Airflow 2 would bring a row back while the file is there.
        dag_deletion.delete_rows(self._clients, names)
        self._execute("rm", "-f", *paths)
        dag_deletion.delete_airflow2_rows(self._clients, names)
        # Run ids repeat, and a task would add to the log of the deleted run.
        logs = [f"{home}/logs/dag_id={name}" for home in ("airflow", "airflow2") for name in names]
        self._execute("rm", "-rf", *logs)

    def replace_helpers(self, files: Mapping[str, str]) -> None:
        """Airflow is told not to parse them, so that a copy of a DAG's file cannot replace it."""
        stack, earlier = self._clients.stack, self.helpers
        # A DAG that was accepted with the earlier helpers may not load with these.
        self.sources.clear()
        self.helpers = dict.fromkeys([*earlier, *files], "")
        self._execute("rm", "-f", *(f"{FOLDER}/{name}" for name in earlier))
        stack_files.write(stack, f"{FOLDER}/.airflowignore", "".join(f"/{n}\n" for n in files))
        for name, text in files.items():
            stack_files.write(stack, f"{FOLDER}/{name}", text)
        self.helpers = dict(files)

    def remove(self, dag_id: str) -> None:
        self._remove(f"{dag_id}.py")

    def remove_all(self) -> None:
        self._remove(None)
        for each in (self.sources, self.constants, self.helpers, self.rejected, self.saved_at):
            each.clear()

    def _withdraw(self, dag_id: str) -> None:
        # Airflow refuses to delete a DAG that has running tasks. That must not hide our own error.
        with contextlib.suppress(StackError):
            self.remove(dag_id)

    def _remove(self, filename: str | None) -> None:
        """Rows first. The DAG processor marks the DAGs of a vanished file as stale, and it crashes
        with a StaleDataError if one of them is deleted while it does so.
        """
        if filename is None:
            # A lab may have generated hundreds, which the REST API would delete one at a time.
            never_run = "DELETE FROM dag WHERE dag_id NOT IN (SELECT dag_id FROM dag_run)"
            self._metadata.write(never_run, None)
        query = "SELECT dag_id FROM dag WHERE %(file)s::text IS NULL OR relative_fileloc = %(file)s"
        for row in self._metadata.rows(query, {"file": filename}):
            self._clients.airflow.delete(route("dags", row["dag_id"]))
        self._execute("find", FOLDER, "-mindepth", "1", "-name", filename or "*", "-delete")

    def await_parse(self, filename: str, since: datetime) -> list[str]:
        """The DAGs of a file that was written after `since`, as soon as Airflow has parsed it."""
        ended: datetime | None = None
        next_look, confirmations = 2.0, 0
        for elapsed in ticks(PARSE_SECONDS, every=0.05):
            # Asked first, so that no result can arrive between this answer and the next.
            if ended is not None and self._processor_looped_after(ended):
                ended, confirmations = None, confirmations + 1
            if found := self._result(filename, since):
                return found
            # The log is made just before the child, so the first look can come too early.
            if confirmations == 2:
                raise DagImportError(self._why_no_result(filename, since))
            if elapsed > next_look:
                next_look = elapsed + 1
                self._clients.stack.require_running()
                if ended is None and self._parse_has_ended(filename):
                    ended = self._metadata.now()
        raise StackError(
            f"Airflow did not parse {filename} in {PARSE_SECONDS} s. "
            "See `./labctl logs dag-processor`."
        )

    def _result(self, filename: str, since: datetime) -> list[str]:
        with self._metadata.snapshot():
            errors = self._metadata.rows(
                "SELECT stacktrace FROM import_error WHERE filename = %s AND timestamp > %s",
                [filename, since],
            )
            dags = self._metadata.rows(
                "SELECT dag_id FROM dag WHERE relative_fileloc = %s AND last_parsed_time > %s",
                [filename, since],
            )
        if errors:
            raise DagImportError(
                f"Airflow could not import {filename}:\n"
                f"{import_errors.for_cell(errors[0]['stacktrace'], filename)}\n"
                "Correct the cell and run it again."
            )
        return sorted(row["dag_id"] for row in dags)

    def _why_no_result(self, filename: str, since: datetime) -> str:
        log = self._clients.stack.runtime.logs("dag-processor", since=since.timestamp())
        killed = re.search(rf"Processor for .*\b{re.escape(filename)}.* Killing it", log)
        limit = executors.setting(self._clients, "dag-processor", _PARSE_TIMEOUT)
        # The log can also have such a line about an earlier text.
        if killed and (self._metadata.now() - since).total_seconds() > float(limit):
            return (
                f"Airflow stopped parsing {filename} at its `dag_file_processor_timeout`. "
                "Move slow code from the top of the file into a task, and save it again."
            )
        return (
            f"Airflow ran {filename} and found no DAG in it. A function under @dag must "
            "be called at the end of the cell, and the file must not exit the interpreter."
        )

    def _parse_has_ended(self, filename: str) -> bool:
        """A file with no DAG leaves no row, only a log and a child process that has gone."""
        log = ["-name", f"{filename}.log", "-newer", f"{FOLDER}/{filename}"]
        if filename not in self._execute("find", "airflow/logs/dag_processor", *log):
            return False
        processes = self._clients.stack.runtime.processes("dag-processor")
        managers = {process.pid for process in processes if "-m airflow" in process.command}
        return not any(process.parent in managers for process in processes)

    def _processor_looped_after(self, moment: datetime) -> bool:
        query = """SELECT FROM job WHERE job_type = 'DagProcessorJob'
                   AND latest_heartbeat > %s + interval '1 second'"""
        return self._metadata.rows(f"SELECT EXISTS ({query})", [moment])[0]["exists"] is True

    def _execute(self, *command: str) -> str:
        return self._clients.stack.runtime.execute(stack_files.HOST, command).output
