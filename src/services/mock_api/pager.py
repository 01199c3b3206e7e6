"""The paging service. It wakes nobody, and notes each page that it would have delivered."""

import time
from collections import deque
from typing import Annotated

from fastapi import APIRouter, Body, Request

from services.caller import Caller

KEPT_PAGES = 10_000

pages: deque[dict[str, object]] = deque(maxlen=KEPT_PAGES)
router = APIRouter(prefix="/pager")


@router.post("/pages", status_code=202)
async def page(
    request: Request,
    summary: Annotated[str, Body(min_length=1, max_length=1000)],
    dedup_key: Annotated[str | None, Body(min_length=1, max_length=255)] = None,
) -> dict[str, bool]:
    call = request.state.call
    delivered = dedup_key is None or all(each["dedup_key"] != dedup_key for each in pages)
    sender = call.caller._asdict() if call.caller else dict.fromkeys(Caller._fields)
    pages.append(
        {"at": time.time(), "summary": summary, "dedup_key": dedup_key, "delivered": delivered}
        | {"service": call.service, **sender}
    )
    return {"delivered": delivered}
