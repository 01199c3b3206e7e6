"""`lab.services`: starts, reconfigures and kills parts of the stack, and shows their processes."""

import json
import re
from collections.abc import Mapping

import pandas as pd

from labkit._arguments import checked
from labkit._control import (
    broker,
    cleanup,
    commands,
    config_folder,
    executors,
    reconfigure,
    stack_files,
)
from labkit._control.context import Context
from labkit._errors import LabError
from labkit._stack.services import AIRFLOW2, CHANGEABLE, EXTRAS, SERVICES, TABLE, WORKERS
from labkit._suggestions import suggestion

MAX_WATCH_SECONDS = 45
#: Each is a number of processes, which a typing mistake could make too large for the machine.
_PROCESS_COUNTS = (
    "core.parallelism",
    "celery.worker_concurrency",
    "dag_processor.parsing_processes",
)
MAX_PROCESSES = 64


@checked
class Services:
    """The next `labkit.start` undoes every change that is made here."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def configure(
        self,
        services: Mapping[str, Mapping[str, object]],
        *,
        files: Mapping[str, str] | None = None,
    ) -> None:
        """Run the named services, each with its Airflow settings, given as `section.key`.

        An extra that is left out stops, and any other service goes back to the course's settings.
        A service that already has these settings is not restarted. A killed one starts again.
        `files` are put in `$AIRFLOW_HOME/config`, where the named services can import them.
        """
        with self._context.working() as clients:
            plan = planned(services)
            known = list(clients.airflow.settings)
            named = {key for name in plan if name not in AIRFLOW2 for key in plan[name]}
            for key in sorted(named - {*known, "queues"}):
                print(f"Note: {key} is not among this Airflow's settings.{suggestion(key, known)}")
            if files:
                stack_files.require_plain(files)
                if not (readers := [name for name in services if TABLE[name].airflow]):
                    raise LabError('Name each service that imports `files`, like "triggerer": {}.')
                plan = config_folder.marked(plan, readers, files)
            changing = reconfigure.outdated(clients, plan)
            if "scheduler" in changing and not clients.stack.changes.is_down("scheduler"):
                # Its tasks would die with it, and keep their slots.
                cleanup.stop_runs(clients)
            if files and changing:
                config_folder.install(clients, plan, files)
            else:
                reconfigure.launch(clients, plan)

    def kill(self, service: str) -> None:
        """SIGKILL every process of the service, as if its machine had died."""
        with self._context.working() as clients:
            self._require_killable(service)
            changes = clients.stack.changes
            changes.note(service, changes.settings(service), ready=False)
            clients.stack.runtime.kill(service)
            executors.brief_the_gate(clients)

    def kill_process(self, service: str, pid: int) -> None:
        """SIGKILL one of the service's child processes, as the out-of-memory killer would."""
        with self._context.working() as clients:
            self._require_killable(service)
            if pid not in set(self.processes(service).query("depth > 0").pid):
                raise LabError(f"{service} has no child {pid!r}. See lab.services.processes.")
            commands.run(clients.stack, service, ["sh", "-c", 'kill -KILL "$0"', str(int(pid))])

    def processes(self, service: str, *, seconds: float = 0) -> pd.DataFrame:
        """The service's process tree. With `seconds`, every process that was seen in that time."""
        if not 0 <= seconds <= MAX_WATCH_SECONDS:
            raise LabError(f"`seconds` must be from 0 to {MAX_WATCH_SECONDS}.")
        with self._context.working() as clients:
            changes = clients.stack.changes
            running = [
                each for each in (*SERVICES, *changes.running()) if not changes.is_down(each)
            ]
            if service not in running:
                choices = ", ".join(dict.fromkeys(running))
                raise LabError(f"{service!r} is not running. The running services are: {choices}.")
            listing = ["python", "-m", "services.processes", service, str(seconds)]
            table = pd.DataFrame(json.loads(commands.run(clients.stack, service, listing)))
        # Where Python is installed differs between the runtimes, and is not useful.
        table["command"] = table.command.str.replace(r"^/.*/python[\d.]* ", "python ", regex=True)
        return table.round(2)

    def queue_lengths(self) -> dict[str, int]:
        """The messages that wait in Redis for a Celery worker, for each queue that has any."""
        with self._context.working() as clients:
            clients.stack.changes.require("redis")
            return broker.lengths(clients)

    def _require_killable(self, service: str) -> None:
        if service not in CHANGEABLE:
            raise LabError(f"A lab cannot kill {service!r}. Choose from {', '.join(CHANGEABLE)}.")
        if service in EXTRAS and service not in self._context.clients.stack.changes.read():
            raise LabError(f"{service} has not been started. Name it in `lab.services.configure`.")


def planned(services: Mapping[str, Mapping[str, object]]) -> reconfigure.Plan:
    """Refuses a service or a setting that this stack cannot run."""
    plan = {}
    for name, given in services.items():
        if name not in CHANGEABLE:
            raise LabError(f"A lab cannot configure {name!r}. Choose from {', '.join(CHANGEABLE)}.")
        settings = commands.settings(given, also=["queues"] if name in WORKERS else [])
        if settings and not TABLE[name].airflow:
            raise LabError(f"{name} takes no settings. Give it an empty dictionary.")
        for key in set(settings) & set(_PROCESS_COUNTS):
            if not re.fullmatch(r"[1-9]\d?", settings[key]) or int(settings[key]) > MAX_PROCESSES:
                raise LabError(f"Here {key} must be a whole number from 1 to {MAX_PROCESSES}.")
        if settings or name in EXTRAS:
            plan[name] = settings
    on_celery = any(
        each.get("core.executor", "").endswith(executors.CELERY) for each in plan.values()
    )
    if (on_celery or set(plan) & set(WORKERS)) and "redis" not in plan:
        raise LabError('Celery needs its broker. Add `"redis": {}`.')
    return plan
