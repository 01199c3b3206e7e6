"""The process that imports Airflow and runs the DAG files. A DAG file may end it."""

import functools
import os
import sys
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from dag_guardrails import _load_rules, _network, _rules, _waivers
from dag_guardrails._findings import FileResult, GuardrailsError
from dag_guardrails._isolation import Isolation
from dag_guardrails._origins import Origins
from dag_guardrails._settings import Settings

MAX_FILE_BYTES = 2_000_000


class Loader:
    def __init__(self, folders: Sequence[Path], settings: Settings) -> None:
        self._settings = settings
        sys.path += [str(folder) for folder in folders]
        from airflow import __version__
        from airflow.configuration import conf

        if __version__.startswith("2."):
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
        self._origins = Origins(DAG, folders)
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
            (what, self._origins.of_call(stack) or (file, None))
            for what, stack in _network.attempts
        ]
        found, fell_back = _load_rules.findings(file, dags, errors, attempts, self._settings)
        for dag in dags:
            place_of = functools.partial(self._origins.of_task, dag)
            found += _rules.findings(dag, self._settings, place_of)
        definitions = [(dag.dag_id, self._origins.of_dag(dag)) for dag in dags]
        return FileResult(definitions, found, failed=bool(errors), fell_back=fell_back)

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
