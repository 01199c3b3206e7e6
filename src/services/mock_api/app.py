"""The inventory API's routes, and the control routes through which the lab kit reads its log."""

import asyncio
import contextlib
import secrets
import zlib
from collections.abc import AsyncIterator
from datetime import date
from typing import Annotated

import psycopg
from fastapi import APIRouter, Body, Depends, FastAPI, Header, HTTPException, Request

from services import settings
from services.gate import Gate, Mode
from services.mock_api.request_log import Call, LogRequests, calls
from services.scheduler_watch import observe

WATCH_INTERVAL_SECONDS = 0.1
CLIENT_HUNG_UP = 499

gate = Gate()


async def watch_scheduler() -> None:
    # Straight to Postgres: the gate should not compete with Airflow for PgBouncer's connections.
    url, workers = settings.database_url("postgres"), settings.worker_count()
    while True:
        # While the database is away the gate keeps holding, and the lab kit reports the outage.
        with contextlib.suppress(psycopg.OperationalError):
            async with await psycopg.AsyncConnection.connect(url, autocommit=True) as connection:
                while True:
                    gate.update(await observe(connection, workers=workers))
                    await asyncio.sleep(WATCH_INTERVAL_SECONDS)
        await asyncio.sleep(1)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.watcher = asyncio.create_task(watch_scheduler())
    yield
    app.state.watcher.cancel()


app = FastAPI(title="Inventory API", lifespan=lifespan, docs_url=None, redoc_url=None)
app.add_middleware(LogRequests)


async def work(request: Request, *, workers: int) -> None:
    """Keep `workers` busy until the gate opens. A call that no task made is answered at once."""
    call: Call = request.state.call
    call.workers = workers
    if call.caller is None:
        return
    ticket = gate.hold(call.caller)
    while not ticket.done():
        await asyncio.wait([ticket], timeout=0.5)
        if await request.is_disconnected() and not ticket.done():
            gate.withdraw(ticket)
            raise HTTPException(CLIENT_HUNG_UP)
    call.end, call.released = ticket.result().at, ticket.result().reason
    if call.released == "cancelled":
        raise HTTPException(503, "The lab stopped this run.")


def _figure(key: str) -> int:
    return zlib.crc32(key.encode()) % 500


@app.get("/stock/{sku}")
async def stock(request: Request, sku: str) -> dict[str, object]:
    await work(request, workers=1)
    return {"sku": sku, "in_stock": _figure(sku)}


@app.get("/exports/{day}")
async def export(request: Request, day: date) -> dict[str, object]:
    await work(request, workers=2)
    return {"day": day, "movements": _figure(day.isoformat())}


@app.post("/recount")
async def recount(request: Request) -> dict[str, object]:
    await work(request, workers=8)
    return {"recounted": True}


@app.get("/health")
async def health() -> dict[str, str]:
    if app.state.watcher.done():
        raise HTTPException(503, f"The gate has stopped: {app.state.watcher.exception()!r}")
    return {"status": "healthy"}


async def require_token(authorization: Annotated[str, Header()] = "") -> None:
    expected = f"Bearer {settings.secret('control')}"
    if not secrets.compare_digest(authorization.encode(), expected.encode()):
        raise HTTPException(401, "The control routes need the stack's control token.")


control = APIRouter(prefix="/control", dependencies=[Depends(require_token)])


@control.get("/calls")
async def read_calls(after: int = 0) -> list[dict[str, object]]:
    return [call.to_json() for call in calls if call.id > after]


@control.get("/gate")
async def read_gate() -> dict[str, object]:
    return {
        "held": gate.held,
        "settled": gate.settled,
        "impatient": gate.impatient,
        "last_call": calls[-1].id if calls else 0,
    }


@control.put("/gate", status_code=204)
async def set_gate(mode: Annotated[Mode, Body(embed=True)]) -> None:
    gate.set_mode(mode)


@control.post("/gate/release", status_code=204)
async def release_gate() -> None:
    gate.release()


app.include_router(control)
