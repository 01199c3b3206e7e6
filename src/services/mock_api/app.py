"""The mocks' application, and the loop that keeps the gate informed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import psycopg
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from services import settings
from services.mock_api import billing, control, inventory, mail, pager, statements, supplier
from services.mock_api.holding import databases, gate, live, watched, watching
from services.mock_api.pace import Pace, WakeOnRequest
from services.mock_api.request_log import LogRequests
from services.scheduler_watch import observe

pace = Pace()
# That schema exists only in Airflow 2's database: see docker/airflow2/views.sql.
_OPTIONS: dict[str, Any] = {"autocommit": True, "options": "-c search_path=as_airflow3,public"}


async def watch() -> None:
    while True:
        # Straight to Postgres: the gate should not compete with Airflow for PgBouncer.
        database = watched.database
        url = settings.database_url("postgres", database=database)
        # While a database is away the gate keeps holding, and the lab kit reports the outage.
        with contextlib.suppress(psycopg.OperationalError):
            async with (
                await psycopg.AsyncConnection.connect(url, **_OPTIONS) as metadata,
                databases.connected(),
            ):
                watching.set()
                while database == watched.database:
                    seen = await observe(metadata, watched.workers)
                    await databases.look(seen.tries)
                    live.catch_up()
                    # In live mode nobody comes to the gate. It still tells when a run has settled.
                    absent = seen.running | seen.deferred if live.on else supplier.supplier.waiting
                    gate.update(seen, waiting=absent)
                    await databases.act()
                    if live.busy or not seen.idle:
                        pace.wake()
                    await pace.pause()
                continue
        watching.clear()
        await asyncio.sleep(0.5)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.watcher = asyncio.create_task(watch())
    yield
    app.state.watcher.cancel()


app = FastAPI(lifespan=lifespan, openapi_url=None)
app.add_middleware(LogRequests)
app.add_middleware(WakeOnRequest, pace=pace)
for routes in (inventory, billing, statements, supplier, mail, pager, control):
    app.include_router(routes.router)


@app.exception_handler(RequestValidationError)
async def name_the_fields(request: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer quotes the input, and fails if JSON cannot hold it."""
    problems = [{"loc": each["loc"], "msg": each["msg"]} for each in error.errors()]
    return JSONResponse({"detail": problems}, 422)


@app.get("/health")
async def health() -> dict[str, str]:
    if app.state.watcher.done():
        raise HTTPException(503, f"The gate has stopped: {app.state.watcher.exception()!r}")
    if not watching.is_set():
        raise HTTPException(503, "The gate cannot reach the databases.")
    return {"status": "healthy"}
