"""The local runtime: the same services as child processes of supervisord."""

import contextlib
import os
import secrets
import shutil
import subprocess
import xmlrpc.client
from collections.abc import Mapping, Sequence
from typing import Any, cast

import psutil

from labkit._errors import StackError
from labkit._polling import ticks
from labkit._stack import local_install, machine, supervisor_config, system_packages
from labkit._stack.daemon import Daemon, kill_all
from labkit._stack.runtime import Process, Report, Result, Runtime
from labkit._stack.services import TABLE, address_variable
from labkit._stack.steps import last_lines
from labkit._stack.workspace import StateFile, Workspace

_UNPUBLISHED = ["supervisor", *(n for n, row in TABLE.items() if row.port and not row.published)]


class LocalRuntime(Runtime):
    name = "local"

    def __init__(self, workspace: Workspace, stack: str) -> None:
        super().__init__(workspace, stack)
        self._data = self.folder / "data"
        self._bin = local_install.AIRFLOW.bin(workspace)
        self._supervisor = Daemon("supervisord", self._data)
        self._settings = StateFile(self._data / "local.json")

    def problems(self) -> list[str]:
        return system_packages.problems() or [
            *machine.memory_problems(
                machine.memory(),
                owner="This machine",
                fix="Use a larger one, or raise the limit of this container or virtual machine.",
            ),
            *machine.disk_problems(self.workspace.root, installed=self._bin.exists()),
        ]

    def install(self, report: Report) -> None:
        system_packages.install(self.workspace, report)
        local_install.install_airflow(self.workspace, local_install.AIRFLOW, report)

    def install_airflow2(self, report: Report) -> None:
        local_install.install_airflow(self.workspace, local_install.AIRFLOW2, report)

    def add(self, extras: Sequence[str]) -> None:
        for extra in extras:
            # supervisord clears only a running program's log. An old one would say "ready".
            for log in (self._data / "logs").glob(f"{extra}.log*"):
                log.unlink()
            self.revive(extra)

    def remove(self, extra: str) -> None:
        self.kill(extra)

    def start(self, ports: Mapping[str, int]) -> None:
        self._settings.update(
            ports={**ports, **machine.choose_ports(_UNPUBLISHED, {})},
            password=secrets.token_hex(32),
            tuning=os.environ.get("LABKIT_TUNING", "quick"),
        )
        shutil.rmtree(self._data / "logs", ignore_errors=True)
        prepared = self.execute("init", ["python", "-m", "services.launch", "init"])
        if prepared.exit_code != 0:
            raise StackError(f"Could not prepare {self._data}:\n{last_lines(prepared.output)}")
        config = self._data / "supervisord.conf"
        config.write_text(supervisor_config.text())
        self._supervisor.start(
            [str(self._bin / "python"), "-m", "supervisor.supervisord", "-c", str(config)],
            self._environment(),
        )
        for _ in ticks(60):
            if self._programs():
                return
            if not self._supervisor.running:
                break
        log = last_lines(self._supervisor.log.read_text(errors="replace"))
        raise StackError(f"supervisord did not start:\n{log}\nRun `./labctl up` again.")

    def stop(self, *, purge: bool = False) -> None:
        # Only Postgres has anything to save. A scheduler that was asked would wait for its tasks.
        for service in set(self._programs()) - {"postgres"}:
            self.kill(service)
        self._supervisor.stop(grace=10)
        if purge and self._data.exists():
            shutil.rmtree(self._data)

    def exit_codes(self) -> dict[str, int | None]:
        return {
            name: None if program["pid"] else program["exitstatus"]
            for name, program in self._programs().items()
        }

    def port(self, service: str) -> int:
        return int(self._settings.read()["ports"][service])

    def execute(
        self, service: str, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> Result:
        finished = subprocess.run(
            command,
            cwd=self._data,
            env={**self._environment(), **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        return Result(finished.returncode, finished.stdout.decode(errors="replace"))

    def processes(self, service: str) -> list[Process]:
        found = []
        for process in sorted(self._tree(service), key=lambda each: each.pid):
            with contextlib.suppress(psutil.NoSuchProcess):
                found.append(Process(process.pid, process.ppid(), " ".join(process.cmdline())))
        return found

    def host_pid(self, service: str) -> int:
        return int(self._programs().get(service, {}).get("pid", 0))

    def kill(self, service: str) -> None:
        # Suspended first, so that none of them can fork a child that the kill would miss.
        for process in self._tree(service):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
        kill_all(self._tree(service))

    def revive(self, service: str) -> None:
        # supervisord refuses to start a program until it has noticed its death.
        for _ in ticks(30):
            if self.exit_codes().get(service, 0) is not None:
                with self._server() as server:
                    server.supervisor.startProcess(service)
                return
        raise StackError(f"The {service} service could not be restarted. Run `./labctl up`.")

    def logs(self, service: str, *, since: float | None = None) -> str:
        log = self._data / "logs" / f"{service}.log"
        if not log.exists():
            raise StackError(f"{service} has not been started yet. Run `./labctl up`.")
        text = log.read_bytes()
        # supervisord moves a full log there, so the current one may have only just begun.
        older = log.with_suffix(".log.1")
        with contextlib.suppress(FileNotFoundError):
            if older.stat().st_mtime >= (since or 0):
                text = older.read_bytes() + text
        return text.decode(errors="replace")

    def _tree(self, service: str) -> set[psutil.Process]:
        if pid := self._programs().get(service, {}).get("pid"):
            with contextlib.suppress(psutil.NoSuchProcess):
                return {psutil.Process(pid), *psutil.Process(pid).children(recursive=True)}
        return set()

    def _programs(self) -> dict[str, dict[str, Any]]:
        if not self._supervisor.running:
            return {}
        try:
            with self._server() as server:
                programs = cast(list[dict[str, Any]], server.supervisor.getAllProcessInfo())
        except (OSError, xmlrpc.client.Error):
            return {}
        return {program["name"]: program for program in programs if program["start"]}

    def _server(self) -> xmlrpc.client.ServerProxy:
        login = f"labkit:{self._settings.read()['password']}"
        return xmlrpc.client.ServerProxy(f"http://{login}@127.0.0.1:{self.port('supervisor')}/RPC2")

    def _environment(self) -> dict[str, str]:
        """Built from nothing, so that a learner's own AIRFLOW_* or PG* variables stay out."""
        settings = self._settings.read()
        return {
            "PATH": f"{self._bin}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self._data),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(self.workspace.root / "src"),
            "STACK_CONFIG": str(self.workspace.root / "docker"),
            "STACK_DATA": str(self._data),
            "STACK_BIND": "127.0.0.1",
            "STACK_AIRFLOW2_PYTHON": str(local_install.AIRFLOW2.bin(self.workspace) / "python"),
            "STACK_TUNING": settings["tuning"],
            "STACK_SUPERVISOR_PASSWORD": settings["password"],
            **{
                address_variable(name): f"127.0.0.1:{port}"
                for name, port in settings["ports"].items()
            },
        }
