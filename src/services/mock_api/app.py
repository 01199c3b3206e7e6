"""The mocks' application, and the loop that keeps the gate informed."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import psycopg
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from services import settings
from services.mock_api import billing, control, inventory, mail, statements, supplier
from services.mock_api.holding import databases, gate
from services.mock_api.request_log import LogRequests
from services.scheduler_watch import observe

WATCH_INTERVAL_SECONDS = 0.1

watching = asyncio.Event()


async def watch() -> None:
    # Straight to Postgres: the gate should not compete with Airflow for PgBouncer's connections.
    url, workers = settings.database_url("postgres"), settings.worker_count()
    while True:
        # While a database is away the gate keeps holding, and the lab kit reports the outage.
        with contextlib.suppress(psycopg.OperationalError):
            async with (
                await psycopg.AsyncConnection.connect(url, autocommit=True) as metadata,
                databases.connected(),
            ):
                watching.set()
                while True:
                    seen = await observe(metadata, workers=workers)
                    await databases.look(seen.tries)
                    gate.update(seen, waiting=supplier.supplier.waiting)
                    await databases.act()
                    await asyncio.sleep(WATCH_INTERVAL_SECONDS)
        watching.clear()
        await asyncio.sleep(0.5)


@contextlib.asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.watcher = asyncio.create_task(watch())
    yield
    app.state.watcher.cancel()


app = FastAPI(title="Copperpot's mocks", lifespan=lifespan, docs_url=None, redoc_url=None)
app.add_middleware(LogRequests)
for routes in (inventory, billing, statements, supplier, mail, control):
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
