"""The mail API. It sends nothing, and notes who would have got which campaign."""

from typing import Annotated

from fastapi import APIRouter, Body, Path, Request

from services.mock_api.billing import CustomerId
from services.mock_api.holding import hold

MAX_BATCH = 1000

router = APIRouter(prefix="/mail")


@router.post("/campaigns/{campaign}")
async def send(
    request: Request,
    campaign: Annotated[str, Path(pattern=r"^[\w.-]{1,100}$")],
    users: Annotated[list[CustomerId], Body(embed=True, min_length=1, max_length=MAX_BATCH)],
) -> dict[str, int]:
    request.state.call.workers = 1
    await hold(request)
    request.state.call.customers = users
    return {"sent": len(users)}
