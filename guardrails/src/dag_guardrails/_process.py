"""Starts the process that runs the DAG files, and replaces it if one of them kills it."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from datetime import timedelta
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from dag_guardrails import _load_rules, _rules
from dag_guardrails._exports import Exports
from dag_guardrails._external_rules import Outline
from dag_guardrails._file_result import FileResult
from dag_guardrails._findings import GuardrailsError, Place
from dag_guardrails._policy import CHECKING
from dag_guardrails._schedules import Mismatch
from dag_guardrails._settings import Settings

START_SECONDS = 300
COMPARE_SECONDS = 120
#: Airflow's own timeout comes first, since it can say at which line the file hangs.
GRACE_SECONDS = 5


class LoaderProcess:
    def __init__(
        self,
        places: Sequence[Path],
        settings: Settings,
        exports: Exports,
        scratch: Path,
        *,
        seed: int,
    ) -> None:
        """`seed` fixes the order of sets, so that a check gives the same result each time."""
        self._exports, self._seed = exports, seed
        self._places, self._settings, self._scratch = places, settings, scratch
        folders = [place if place.is_dir() else place.parent for place in places]
        self._folders = [settings.dags_folder] if settings.dags_folder else folders
        self._process: subprocess.Popen[bytes] | None = None

    def files(self) -> dict[Path, list[str]]:
        self._start()
        return dict(self._require(("files", self._places)))

    def check(self, file: str) -> FileResult:
        process = self._process or self._start()
        if self._settings.parse_timeout:
            setting, seconds = "parse-timeout", self._settings.parse_timeout + GRACE_SECONDS
        else:
            setting, seconds = "Airflow's dag_file_processor_timeout", self._processor_timeout
        try:
            result: FileResult | None = self._ask(("check", file), seconds)
        except TimeoutError:
            problem = _load_rules.too_slow(setting)
        except (EOFError, OSError):
            self.close()
            what = f"ends the Python process that imports it, with the code {process.returncode}"
            problem = _load_rules.import_error(what, "exit")
        else:
            if result is not None:
                return result
            # A new process has run no other file, so it always gives a result.
            self.close()
            return self.check(file)
        self.close()
        return FileResult(_rules.standing([problem.at(Place(file))], self._settings), failed=True)

    def compare(self, waiting: Outline, other: Outline, delta: timedelta) -> Mismatch | str | None:
        if not self._process:
            self._start()
        try:
            answer: Mismatch | str | None = self._ask(
                ("compare", (waiting, other, delta)), COMPARE_SECONDS
            )
        except (TimeoutError, EOFError, OSError):
            self.close()
            return "a timetable did not answer"
        return answer

    def close(self) -> None:
        if self._process:
            # With whatever the DAG files have started.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._pipe.close()
        self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        self._pipe, theirs = Pipe()
        with theirs, (self._scratch / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-B", "-P", "-m", "dag_guardrails._loader", str(theirs.fileno())],
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._processor_timeout = self._require((self._folders, self._settings, self._exports))
        return self._process

    def _ask(self, request: object, seconds: float) -> Any:
        self._pipe.send(request)
        if not self._pipe.poll(seconds):
            raise TimeoutError
        if isinstance(answer := self._pipe.recv(), GuardrailsError):
            raise answer
        return answer

    def _require(self, request: object) -> Any:
        try:
            return self._ask(request, START_SECONDS)
        except (EOFError, OSError):
            text = (self._scratch / "log").read_text(errors="replace")
            log = self._exports.masked(text).splitlines()[-10:]
            raise GuardrailsError(
                "\n".join(["Airflow did not start. Check that `airflow version` works.", *log])
            ) from None

    def _environment(self) -> dict[str, str]:
        """The user's settings hold, apart from those that would reach a real installation."""
        usual_home = Path.home() / "airflow"
        timeout, plugins = self._settings.parse_timeout, self._settings.plugins_folder
        path = [*map(str, self._settings.python_path), os.environ.get("PYTHONPATH")]
        return {
            "PYTHONHASHSEED": str(self._seed),
            # Airflow would make that folder.
            "AIRFLOW_HOME": str(usual_home if usual_home.is_dir() else self._scratch),
            **os.environ,
            **({"AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": str(timeout)} if timeout else {}),
            **({"AIRFLOW__CORE__PLUGINS_FOLDER": str(plugins)} if plugins else {}),
            "PYTHONPATH": os.pathsep.join(filter(None, path)),
            CHECKING: "yes",
            "AIRFLOW__CORE__DAGS_FOLDER": str(self._folders[0]),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACKS": "True",
            "AIRFLOW__CORE__DAGBAG_IMPORT_ERROR_TRACEBACK_DEPTH": "100",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{self._scratch}/empty.db",
            "AIRFLOW__SECRETS__BACKEND": "dag_guardrails._secrets.NotingBackend",
            "AIRFLOW__SECRETS__BACKEND_KWARGS": "",
            "AIRFLOW__WORKERS__SECRETS_BACKEND": "",
            "AIRFLOW__METRICS__STATSD_ON": "False",
            "AIRFLOW__METRICS__OTEL_ON": "False",
            "AIRFLOW__LOGGING__REMOTE_LOGGING": "False",
            "AIRFLOW__LOGGING__BASE_LOG_FOLDER": str(self._scratch),
            # Airflow 2 otherwise refuses most executors beside SQLite.
            "_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK": "1",
        }
