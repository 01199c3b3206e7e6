"""The routes through which the lab kit sets the mocks up, and reads what they saw."""

import asyncio
import secrets
from typing import Annotated

from fastapi import APIRouter, Body, Depends, Header, HTTPException
from pydantic import Field

from services import settings
from services.gate import Mode
from services.mock_api import billing as billing_api
from services.mock_api import inventory as inventory_api
from services.mock_api import supplier as supplier_api
from services.mock_api.billing import billing
from services.mock_api.holding import Watched, databases, gate, live, warehouse, watched, watching
from services.mock_api.inventory import inventory
from services.mock_api.pager import pages
from services.mock_api.request_log import calls
from services.mock_api.supplier import supplier
from services.shop.databases import restore_rows
from services.warehouse import model, rules


async def require_token(authorization: Annotated[str, Header()] = "") -> None:
    expected = f"Bearer {settings.secret('control')}"
    if not secrets.compare_digest(authorization.encode(), expected.encode()):
        raise HTTPException(401, "The control routes need the stack's control token.")


router = APIRouter(prefix="/control", dependencies=[Depends(require_token)])


@router.post("/begin")
async def begin() -> dict[str, int]:
    """Before each run."""
    warehouse.begin()
    billing.begin()
    supplier.begin()
    await databases.begin()
    return {"last_call": calls[-1].id if calls else 0}


@router.post("/restore", status_code=204)
async def restore() -> None:
    """Every setting and every row as at the start."""
    live.switch(False)
    inventory.configure(inventory_api.Settings())
    warehouse.settings, billing.settings = rules.Settings(), billing_api.Settings()
    supplier.settings = supplier_api.Settings()
    pages.clear()
    await begin()
    await databases.resume_replica()
    await restore_rows()


@router.post("/live", status_code=204)
async def go_live() -> None:
    """Until the next `restore`."""
    live.switch(True)
    await begin()


@router.get("/record")
async def read_record(after: int = 0) -> dict[str, object]:
    return {
        "calls": [call.to_json() for call in calls if call.id > after],
        "warehouse": warehouse.history(),
        "connections": databases.history(),
        "unknown_clients": sorted(databases.unknown_clients),
        "charges": billing.ledger,
        "arrivals": supplier.arrivals,
    }


@router.get("/pages")
async def read_pages() -> list[dict[str, object]]:
    return list(pages)


@router.delete("/pages", status_code=204)
async def clear_pages() -> None:
    pages.clear()


@router.get("/gate")
async def read_gate() -> dict[str, object]:
    names = ("held", "settled", "impatient", "deadlocked")
    return {name: getattr(gate, name) for name in names} | {"live": live.on}


@router.put("/gate", status_code=204)
async def set_gate(mode: Annotated[Mode, Body(embed=True)]) -> None:
    gate.set_mode(mode)
    if mode == "cancel":
        live.cancel()


@router.put("/gate/watched", status_code=204)
async def set_watched(wanted: Watched) -> None:
    if wanted.database != watched.database:
        watching.clear()
    watched.database, watched.workers = wanted.database, wanted.workers
    await asyncio.wait_for(watching.wait(), 30)


@router.post("/gate/release", status_code=204)
async def release_gate() -> None:
    gate.release()


# A setting applies from the next `begin`. `now` is for the runs that come without one.


@router.put("/inventory", status_code=204)
async def configure_inventory(wanted: inventory_api.Settings) -> None:
    inventory.configure(wanted)


@router.put("/billing", status_code=204)
async def configure_billing(wanted: billing_api.Settings, now: bool = False) -> None:
    billing.settings = wanted
    if now:
        billing.apply_settings()


@router.put("/supplier", status_code=204)
async def configure_supplier(wanted: supplier_api.Settings, now: bool = False) -> None:
    supplier.settings = wanted
    if now:
        supplier.apply_settings()


@router.put("/warehouse", status_code=204)
async def configure_warehouse(wanted: rules.Settings, now: bool = False) -> None:
    warehouse.settings = wanted
    warehouse.begins_when_idle = now


@router.post("/warehouse/forecast")
def forecast(
    queries: Annotated[int, Body(ge=1, le=500)],
    pools: Annotated[list[Annotated[int, Field(ge=1, le=500)]], Body(min_length=1, max_length=100)],
) -> list[model.Bill]:
    return [model.forecast(warehouse.settings, queries=queries, pool=pool) for pool in pools]
