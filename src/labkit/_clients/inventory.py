"""The mock inventory API's control routes: its request log and its gate."""

from dataclasses import dataclass
from typing import Any, Literal

from labkit._clients.http import ServiceHttp
from labkit._stack.stack import Stack


@dataclass(frozen=True)
class GateState:
    held: int
    #: Every running task is held, and the scheduler has nothing more that it may start.
    settled: bool
    #: Not settled, and nothing has changed for so long that the gate has given up waiting.
    impatient: bool
    last_call: int


class InventoryApi:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._http = ServiceHttp(stack, "mock-api")

    def calls(self, *, after: int) -> list[dict[str, Any]]:
        return list(self._control("GET", "/calls", params={"after": after}))

    def gate(self) -> GateState:
        return GateState(**self._control("GET", "/gate"))

    def set_gate(self, mode: Literal["auto", "hold", "cancel"]) -> None:
        self._control("PUT", "/gate", json={"mode": mode})

    def release(self) -> None:
        self._control("POST", "/gate/release")

    def _control(self, method: str, path: str, **options: Any) -> Any:
        token = self._stack.secret("control")
        return self._http.body(self._http.send(method, f"/control{path}", token=token, **options))
