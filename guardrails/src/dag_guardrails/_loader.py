"""The process that imports Airflow and runs the DAG files. A DAG file may end it."""

import functools
import os
import sys
import traceback
from collections.abc import Sequence
from datetime import timedelta
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from dag_guardrails import (
    _external_rules,
    _load_rules,
    _network,
    _rules,
    _schedules,
    _stability,
    _tasks,
    _upgrade_rules,
    _waivers,
)
from dag_guardrails._exports import Exports
from dag_guardrails._external_rules import Outline
from dag_guardrails._file_result import FileResult
from dag_guardrails._findings import Finding, GuardrailsError, Place, Unchecked
from dag_guardrails._isolation import Isolation
from dag_guardrails._origins import Origins
from dag_guardrails._settings import Settings

MAX_FILE_BYTES = 2_000_000


class Loader:
    def __init__(self, dag_folders: Sequence[Path], settings: Settings, exports: Exports) -> None:
        self._settings, self._exports = settings, exports
        self._schedules: dict[str, _schedules.Schedule] = {}
        sys.path += [str(folder) for folder in dag_folders]
        from airflow.configuration import conf

        from dag_guardrails._secrets import NotingBackend

        NotingBackend.exports = exports
        if _tasks.on_airflow_2():
            from airflow import DAG

            _make_empty_tables()
            section = "core"
        else:
            from airflow.sdk import DAG

            section = "dag_processor"
        try:
            from airflow.dag_processing.dagbag import DagBag
        except ImportError:  # before 3.2
            from airflow.models.dagbag import DagBag
        self._bag = functools.partial(DagBag, collect_dags=False)
        self._safe_mode = conf.getboolean("core", "dag_discovery_safe_mode")
        #: After so many seconds, Airflow kills the process that parses a file.
        self.processor_timeout: float = conf.getfloat(section, "dag_file_processor_timeout")
        folders = [*dag_folders, *settings.library_folders]
        self._origins = Origins(DAG, folders)
        if _tasks.on_airflow_2() and _upgrade_rules.RULE in settings.rules:
            self._origins.watch_decorator()
        _network.block()
        self._isolation = Isolation(folders)

    def files(self, paths: Sequence[Path]) -> dict[Path, list[str]]:
        """What Airflow would parse under each path."""
        from airflow.utils.file import list_py_file_paths, might_contain_dag

        @functools.cache
        def listed(start: Path) -> list[str]:
            # Safe mode is applied here, because Airflow's own drops a file that it cannot read.
            return [
                file
                for file in list_py_file_paths(str(start), safe_mode=False)
                if not os.access(file, os.R_OK) or might_contain_dag(file, self._safe_mode)
            ]

        # From the top, since an .airflowignore there covers the folders below.
        top = self._settings.dags_folder
        tops = {path: top if top and path.is_relative_to(top) else path for path in paths}
        return {
            path: sorted(
                file for file in listed(start) if start == path or Path(file).is_relative_to(path)
            )
            for path, start in tops.items()
        }

    def check(self, file: str) -> FileResult | None:
        """None if earlier files may have made this one fail, so that it needs a new process."""
        if file.endswith(".py") and (size := Path(file).stat().st_size) > MAX_FILE_BYTES:
            raise GuardrailsError(
                f"{file} has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}. "
                "Move its data to another file, or list it in .airflowignore."
            )
        _waivers.read(file)
        dags, errors = self._load(file)
        if any(self._isolation.failed_on_second_import(text) for text in errors.values()):
            return None
        if errors:
            self._isolation.note_failure(file)
        attempts = [
            _load_rules.Attempt(what, self._origins.of_call(stack) or Place(file), stopped)
            for what, stack, stopped in _network.attempts
        ]
        found, fell_back = _load_rules.findings(
            file, dags, errors, attempts, self._settings, self._exports.masked
        )
        results = [result for dag in dags for result in self._apply_rules(dag)]
        whole, rules = not any(each.stopped for each in attempts), self._settings.rules
        outlines = []
        for dag in dags if _external_rules.RULE in rules else ():
            self._schedules[dag.dag_id] = _schedules.Schedule(dag)
            place_of = functools.partial(self._origins.of, dag)
            outlines.append(_external_rules.outline(dag, file, place_of, whole=whole))
        return FileResult(
            findings=found + [each for each in results if isinstance(each, Finding)],
            failed=bool(errors),
            fell_back=fell_back,
            definitions=[(dag.dag_id, self._origins.of(dag)) for dag in dags],
            unchecked=[each for each in results if isinstance(each, Unchecked)],
            outlines=outlines,
            snapshots=_stability.snapshots(dags) if _stability.RULE in rules else {},
        )

    def compare(self, pair: tuple[Outline, Outline, timedelta]) -> _schedules.Mismatch | str | None:
        """See `_external_rules.Compare`."""
        waiting_dag, other_dag, delta = pair
        try:
            for dag in (waiting_dag, other_dag):
                # An earlier process may have loaded it.
                if dag.dag_id not in self._schedules:
                    self.check(dag.file)
            waiting, other = (self._schedules[dag.dag_id] for dag in (waiting_dag, other_dag))
            if not (waiting.has_logical_dates and other.has_logical_dates):
                return "one of the two DAGs has no schedule that gives logical dates"
            if waiting.depends_on_first_run or other.depends_on_first_run:
                return "one of the two schedules is a timedelta, whose dates depend on earlier runs"
            return _schedules.mismatch(waiting, other, delta)
        except KeyError:
            return "one of the two DAGs did not load a second time"
        except _schedules.TimetableError as error:
            return str(error)

    def _apply_rules(self, dag: Any) -> list[Finding | Unchecked]:
        place_of = functools.partial(self._origins.of, dag)
        return _rules.results(dag, self._settings, place_of, self._origins.arguments(dag))

    def _load(self, file: str) -> tuple[list[Any], dict[str, str]]:
        """The file's DAGs, and its errors by path. In a zip archive, that is a path inside it."""
        _network.attempts.clear()
        self._origins.clear()
        bag = self._bag()
        with self._isolation.one_file():
            try:
                # The bag itself keeps only one DAG of each id.
                dags = bag.process_file(file, safe_mode=self._safe_mode)
            except BaseException:  # Airflow 2 does not catch sys.exit
                return [], {file: traceback.format_exc()}
        # Airflow 2 can return a sub-DAG twice.
        return list({id(dag): dag for dag in dags}.values()), bag.import_errors


def _make_empty_tables() -> None:
    """Airflow 2 itself queries its database when a DAG has a dataset alias or a sub-DAG."""
    from airflow import settings
    from airflow.models import dataset, pool

    for model in (dataset.DatasetAliasModel, pool.Pool):
        model.__table__.create(settings.engine, checkfirst=True)


def main() -> None:
    """Answers each request, a method's name and its argument, until the other end closes."""
    parent = Connection(int(sys.argv[1]))
    os.set_inheritable(parent.fileno(), False)
    loader = Loader(*parent.recv())
    parent.send(loader.processor_timeout)
    while True:
        method, argument = parent.recv()
        try:
            parent.send(getattr(loader, method)(argument))
        except GuardrailsError as error:
            parent.send(error)


if __name__ == "__main__":
    main()
