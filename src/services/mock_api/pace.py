"""How often the gate reads the databases. Reading often costs CPU, so it does that only in use."""

import asyncio
import contextlib
import time

from starlette.types import ASGIApp, Receive, Scope, Send

BUSY_INTERVAL_SECONDS = 0.05
#: A task that was started from Airflow's UI can reach a database with no request to the mocks.
IDLE_INTERVAL_SECONDS = 2
#: Longer than the gaps between a run's tasks, and between the lab kit's requests during a run.
LINGER_SECONDS = 2


class Pace:
    def __init__(self) -> None:
        self._busy_until = 0.0
        self._woken = asyncio.Event()

    def wake(self) -> None:
        self._busy_until = time.monotonic() + LINGER_SECONDS
        self._woken.set()

    async def pause(self) -> None:
        """Wait until the next reading is due."""
        if time.monotonic() < self._busy_until:
            await asyncio.sleep(BUSY_INTERVAL_SECONDS)
            return
        self._woken.clear()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._woken.wait(), IDLE_INTERVAL_SECONDS)


class WakeOnRequest:
    def __init__(self, app: ASGIApp, pace: Pace) -> None:
        self._app, self._pace = app, pace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] != "/health":
            self._pace.wake()
        await self._app(scope, receive, send)
