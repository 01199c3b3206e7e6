"""The compose runtime: `docker compose` to start and stop, the Docker SDK for the rest."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import docker
import docker.errors

from labkit._errors import StackError
from labkit._stack import (
    container_processes,
    docker_engine,
    docker_products,
    install_failures,
    machine,
)
from labkit._stack.runtime import Process, Report, Result, Runtime
from labkit._stack.services import AIRFLOW2
from labkit._stack.steps import last_lines, run_step
from labkit._stack.workspace import MANIFEST, StateFile, Workspace

DEFAULT_BASE_IMAGE = "debian:12-slim"
_LABEL = "com.docker.compose."


class ComposeRuntime(Runtime):
    name = "compose"

    def problems(self) -> list[str]:
        found = []
        try:
            docker_engine.compose_command()
        except StackError as error:
            found.append(str(error))
        try:
            with self._engine() as api:
                info, version, built = api.info(), api.version(), bool(api.images(self._image))
        except StackError as error:
            return list(dict.fromkeys([*found, str(error)]))
        clues = f"{info['Name']} {info['OperatingSystem']} {version.get('Components')}"
        found += machine.memory_problems(
            info["MemTotal"], owner="Docker", fix=docker_products.how_to_add_memory(clues)
        )
        # Docker Desktop keeps its data inside a virtual machine, whose disk we cannot see.
        if (data := Path(info["DockerRootDir"])).exists():
            found += machine.disk_problems(data, installed=built)
        return found or ([] if built else self._base_image_problems())

    def reachable(self) -> bool:
        try:
            self._containers()
        except StackError:
            return False
        return True

    def install(self, report: Report) -> None:
        if self._is_outdated(self._image, "fingerprint"):
            report("Building the stack's image (a few minutes the first time)")
            self._build("init", "fingerprint")

    def install_airflow2(self, report: Report) -> None:
        if self._is_outdated(f"{self._image}-airflow2", "airflow2"):
            report("Building Airflow 2's image (a minute or two the first time)")
            self._build(AIRFLOW2[0], "airflow2")

    def add(self, extras: Sequence[str]) -> None:
        self._compose(
            *("up", "--detach", "--no-build", "--no-deps", *extras),
            doing=f"Starting {', '.join(extras)}",
            fix="Run `./labctl up`, then the lab's set-up cell.",
            project=self._container("postgres")["Labels"][_LABEL + "project"],
            # A stack from a plain `docker compose up` has an image of another name.
            env={} if set(extras) <= set(AIRFLOW2) else {"LABKIT_IMAGE": self._running_image},
        )

    def remove(self, extra: str) -> None:
        for container in self._containers():
            if container["Labels"][_LABEL + "service"] == extra:
                with self._engine() as api:
                    api.remove_container(container["Id"], force=True)

    def start(self, ports: Mapping[str, int]) -> None:
        self._compose(
            *("up", "--detach", "--no-build"),
            doing="Starting the containers",
            fix="Run `./labctl doctor`, and `./labctl logs SERVICE` for a service named above.",
            env={machine.port_variable(name): str(port) for name, port in ports.items()},
        )

    def stop(self, *, purge: bool = False) -> None:
        projects = {each["Labels"][_LABEL + "project"] for each in self._containers()}
        purged = {*projects, self._project} if purge else set()
        # A moved checkout gets a project with a new name, so nothing would use this data again.
        if former := self._moved_from():
            purged.add(self._project_of(former))
        with self._engine() as api:
            for project in purged:
                if api.volumes({"label": f"{_LABEL}project={project}"})["Volumes"]:
                    projects.add(project)
        for project in projects:
            self._compose(
                *("down", "--remove-orphans", *(["--volumes"] if project in purged else [])),
                doing="Stopping the containers",
                fix="Check that Docker is running, and try again.",
                env={"COMPOSE_PROFILES": "extras"},
                project=project,
            )

    def exit_codes(self) -> dict[str, int | None]:
        codes: dict[str, int | None] = {}
        for container in self._containers():
            service = container["Labels"][_LABEL + "service"]
            if container["State"] == "running":
                codes[service] = None
            elif exited := re.match(r"Exited \((\d+)\)", container["Status"]):
                codes[service] = int(exited[1])
        return codes

    def port(self, service: str) -> int:
        for mapping in self._container(service)["Ports"]:
            if "PublicPort" in mapping:
                return int(mapping["PublicPort"])
        raise StackError(f"The {service} container is not running. Run `./labctl up`.")

    def execute(
        self, service: str, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> Result:
        container = self._container(service)["Id"]
        with self._engine() as api:
            execution = api.exec_create(container, list(command), environment=dict(env or {}))
            output = api.exec_start(execution).decode(errors="replace")
            return Result(api.exec_inspect(execution)["ExitCode"], output)

    def processes(self, service: str) -> list[Process]:
        return container_processes.parse(self.execute(service, container_processes.COMMAND).output)

    def host_pid(self, service: str) -> int:
        container = self._container(service)["Id"]
        with self._engine() as api:
            return int(api.inspect_container(container)["State"]["Pid"])

    def kill(self, service: str) -> None:
        if self.exit_codes().get(service, 0) is None:
            container = self._container(service)["Id"]
            with self._engine() as api:
                api.kill(container)

    def revive(self, service: str) -> None:
        container = self._container(service)["Id"]
        with self._engine() as api:
            api.wait(container)
            api.start(container)

    def logs(self, service: str, *, since: float | None = None) -> str:
        container = self._container(service)["Id"]
        with self._engine() as api:
            return str(api.logs(container, since=since).decode(errors="replace"))

    @property
    def _image(self) -> str:
        return f"airflow-in-production-{self.workspace.id}"

    @property
    def _running_image(self) -> str:
        container = self._container("postgres")["Id"]
        with self._engine() as api:
            return str(api.inspect_container(container)["Config"]["Image"])

    @property
    def _built(self) -> StateFile:
        return StateFile(self.workspace.state / "image.json")

    def _is_outdated(self, image: str, key: str) -> bool:
        with self._engine() as api:
            exists = bool(api.images(image))
        return not exists or self._built.read().get(key) != self.workspace.fingerprint()

    def _build(self, service: str, key: str) -> None:
        fingerprint = self.workspace.fingerprint()
        if bundle := os.environ.get("SSL_CERT_FILE"):
            shutil.copyfile(bundle, self.workspace.root / "docker" / "host-certificates.pem")
        self._compose("build", service, doing="Building the image")
        self._built.update(**{key: fingerprint})

    @property
    def _project(self) -> str:
        return self._project_of(self.workspace.root)

    def _project_of(self, root: Path) -> str:
        return f"labkit-{Workspace(root).id}-{self.stack}"

    def _moved_from(self) -> Path | None:
        """If a course is still there, this checkout is a copy, and the containers are not ours."""
        former = self.last_started_in
        return None if os.path.exists(former / MANIFEST) else former  # noqa: PTH110 (never raises)

    @cached_property
    def _client(self) -> docker.DockerClient:
        return docker_engine.connect()

    @contextlib.contextmanager
    def _engine(self) -> Iterator[docker.APIClient]:
        try:
            yield self._client.api
        except OSError as error:  # the base of the SDK's errors, and of those of its transport
            raise StackError(
                f"Docker could not do what was asked: {error}\n"
                "Check that it is running, then run `./labctl up`."
            ) from None

    def _containers(self) -> list[dict[str, Any]]:
        """Found by folder, not by project, to include those of a plain `docker compose up`."""
        with self._engine() as api:
            labelled = api.containers(all=True, filters={"label": f"labkit.stack={self.stack}"})
        ours = (self.workspace.root, self._moved_from())
        return [
            each
            for each in labelled
            if Path(each["Labels"][_LABEL + "project.working_dir"]).resolve() in ours
        ]

    def _container(self, service: str) -> dict[str, Any]:
        for container in self._containers():
            if container["Labels"][_LABEL + "service"] == service:
                return container
        raise StackError(f"There is no {service} container. Run `./labctl up`.")

    def _base_image_problems(self) -> list[str]:
        base = os.environ.get("LABKIT_BASE_IMAGE", DEFAULT_BASE_IMAGE)
        for action in (["image", "inspect"], ["pull", "--quiet"]):
            finished = subprocess.run(["docker", *action, base], capture_output=True, text=True)
            if finished.returncode == 0:
                return []
        return [
            f"Docker could not pull {base}:\n{last_lines(finished.stderr, 3)}\n"
            f"{install_failures.advice(finished.stderr)} "
            "You can also set LABKIT_BASE_IMAGE to a Debian 12 image that Docker can reach."
        ]

    def _compose(
        self,
        *arguments: str,
        doing: str,
        fix: str | None = None,
        project: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        where = ["--file", str(self.workspace.root / "compose.yaml")]
        ours = {
            "LABKIT_IMAGE": self._image,
            "LABKIT_STACK": self.stack,
            "LABKIT_HEALTH_INTERVAL": "5m",
        }
        run_step(
            [*docker_engine.compose_command(), *where, "-p", project or self._project, *arguments],
            doing=doing,
            fix=fix,
            log=self.folder / f"compose-{arguments[0]}.log",
            env={**os.environ, **ours, **(env or {})},
        )
