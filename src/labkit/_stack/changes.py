"""Which services a lab has started, killed or given other settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from labkit._errors import LabError
from labkit._stack.workspace import StateFile

#: Airflow's settings by `section.key`, and for a Celery worker its `queues`.
Settings = Mapping[str, str]


class Change(TypedDict):
    settings: Settings
    #: False from before the service is touched until it works again.
    ready: bool


class Changes:
    """Written to disk before each change, so that any later kernel can undo an interrupted one."""

    def __init__(self, folder: Path) -> None:
        self._file = StateFile(folder / "changes.json")

    def read(self) -> dict[str, Change]:
        return dict(self._file.read().get("services", {}))

    def running(self) -> dict[str, Settings]:
        return {name: each["settings"] for name, each in self.read().items() if each["ready"]}

    def is_down(self, service: str) -> bool:
        return service in self.read() and service not in self.running()

    def settings(self, service: str) -> Settings:
        return self.read().get(service, Change(settings={}, ready=True))["settings"]

    def note(self, service: str, settings: Settings, *, ready: bool) -> None:
        self._file.update(services=self.read() | {service: Change(settings=settings, ready=ready)})

    def forget(self, *services: str) -> None:
        self._file.update(services={k: v for k, v in self.read().items() if k not in services})

    def require(self, extra: str) -> None:
        if extra not in self.running():
            raise LabError(
                f"{extra} is not running. Run the cell that names it in `lab.services.configure`."
            )
