"""The inventory API. It never refuses a call, so it shows all that Airflow would send."""

import zlib
from datetime import date

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from services.mock_api.holding import hold, live


class Settings(BaseModel):
    """They matter only in live mode."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    workers: int = Field(default=8, ge=1, le=1000)
    seconds: float = Field(default=2, gt=0, le=3600)


class Inventory:
    def __init__(self) -> None:
        self.configure(Settings())

    def configure(self, settings: Settings) -> None:
        live.inventory.catch_up()
        live.inventory.capacity, self.seconds = settings.workers, settings.seconds


inventory = Inventory()
router = APIRouter()


async def _work(request: Request, *, workers: int) -> None:
    request.state.call.workers = workers
    await hold(request, live.inventory, inventory.seconds)


def _figure(key: str) -> int:
    return zlib.crc32(key.encode()) % 500


@router.get("/stock/{sku}")
async def stock(request: Request, sku: str) -> dict[str, object]:
    await _work(request, workers=1)
    return {"sku": sku, "in_stock": _figure(sku)}


@router.get("/exports/{day}")
async def export(request: Request, day: date) -> dict[str, object]:
    await _work(request, workers=2)
    return {"day": day, "movements": _figure(day.isoformat())}


@router.post("/recount")
async def recount(request: Request) -> dict[str, object]:
    await _work(request, workers=8)
    return {"recounted": True}
