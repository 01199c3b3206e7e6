"""The control routes of the mocks: their settings, their records and the gate."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from labkit._clients.http import ServiceHttp
from labkit._errors import LabError
from labkit._stack.stack import Stack

Mock = Literal["inventory", "warehouse", "billing", "supplier"]


@dataclass(frozen=True)
class GateState:
    held: int
    #: Every running task is held, and the scheduler has nothing more that it may start.
    settled: bool
    #: Not settled, and nothing has changed for so long that the gate has stopped waiting.
    impatient: bool
    #: Settled, and the running tasks are all waiting for each other's connections or locks.
    deadlocked: bool
    #: The gate holds nothing, and work takes real time.
    live: bool


class Mocks:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._http = ServiceHttp(stack, "mock-api")

    def begin(self) -> int:
        """Start each resource's record afresh. Returns the id of the latest call."""
        return int(self._send("POST", "/control/begin")["last_call"])

    def restore(self) -> None:
        self._send("POST", "/control/restore")

    def go_live(self) -> None:
        """Until the next `restore`."""
        self._send("POST", "/control/live")

    def record(self, *, after_call: int) -> dict[str, Any]:
        return dict(self._send("GET", "/control/record", params={"after": after_call}))

    def pages(self) -> list[dict[str, Any]]:
        return list(self._send("GET", "/control/pages"))

    def clear_pages(self) -> None:
        self._send("DELETE", "/control/pages")

    def gate(self) -> GateState:
        return GateState(**self._send("GET", "/control/gate"))

    def set_gate(self, mode: Literal["auto", "hold", "cancel"]) -> None:
        self._send("PUT", "/control/gate", json={"mode": mode})

    def watch(self, database: str, workers: list[dict[str, Any]]) -> None:
        """Tell the gate whose scheduler to wait for, and where its tasks can run."""
        self._send("PUT", "/control/gate/watched", json={"database": database, "workers": workers})

    def release(self) -> None:
        self._send("POST", "/control/gate/release")

    def configure(self, mock: Mock, settings: Mapping[str, Any], *, now: bool) -> None:
        """Unless `now`, the settings wait for the next `begin`."""
        self._send("PUT", f"/control/{mock}", json=settings, params={"now": now})

    def forecast(self, queries: int, pools: list[int]) -> list[dict[str, Any]]:
        body = {"queries": queries, "pools": pools}
        return list(self._send("POST", "/control/warehouse/forecast", json=body))

    def submit(self, statement: str) -> None:
        self._send("POST", "/warehouse/statements", json={"statement": statement})

    def _send(self, method: str, path: str, **options: Any) -> Any:
        response = self._http.send(method, path, token=self._stack.secret("control"), **options)
        if response.status_code == 422:
            problems = response.json()["detail"]
            raise LabError("\n".join(f"`{each['loc'][1]}`: {each['msg']}." for each in problems))
        return self._http.body(response)
