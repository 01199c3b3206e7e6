"""The process's one gate, and how a request waits at it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from fastapi import HTTPException, Request

from services.gate import Gate, HeldCalls, Ticket
from services.mock_api.live import CALL_SECONDS, LiveMode
from services.mock_api.request_log import Call
from services.scheduler_watch import Worker
from services.shared_capacity import SharedCapacity
from services.shop.watch import DatabaseWatch
from services.warehouse.clock import GatedWarehouse

CLIENT_HUNG_UP = 499


@dataclass
class Watched:
    """The Airflow whose scheduler the gate waits for."""

    database: Literal["airflow", "airflow2"] = "airflow"
    workers: list[Worker] = field(default_factory=list)


watched = Watched()
#: Set while the gate is connected to that Airflow's database, and to the shop's.
watching = asyncio.Event()
held_calls, databases, warehouse = HeldCalls(), DatabaseWatch(), GatedWarehouse()
# The warehouse comes last, so that other work takes none of its time.
gate = Gate([held_calls, databases, warehouse])
live = LiveMode(databases, warehouse)


async def hold(
    request: Request, api: SharedCapacity = live.other_apis, seconds: float = CALL_SECONDS
) -> None:
    """Return when the gate opens, or in live mode when `api` has done `seconds` of work.

    A call that no task made is not held.
    """
    call: Call = request.state.call
    if call.caller is None:
        return
    if live.on:
        ticket = api.add(seconds, max(call.workers, 1))
        await wait_for(ticket, request, withdraw=lambda: api.withdraw(ticket))
    else:
        ticket = held_calls.hold(call.caller)
        await wait_for(ticket, request, withdraw=lambda: held_calls.withdraw(ticket))


async def wait_for(ticket: Ticket, request: Request, *, withdraw: Callable[[], None]) -> None:
    while not ticket.done():
        await asyncio.wait([ticket], timeout=0.5)
        if await request.is_disconnected() and not ticket.done():
            withdraw()
            raise HTTPException(CLIENT_HUNG_UP)
    call: Call = request.state.call
    call.end, call.released = ticket.result().at, ticket.result().reason
    if call.released == "cancelled":
        raise HTTPException(503, "The lab stopped this run.")
