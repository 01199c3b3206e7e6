"""The warehouse's one route."""

from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Request, Response

from services.mock_api.holding import wait_for, warehouse
from services.warehouse import rules

MAX_STATEMENT = 10_000
#: In one run. The history is read several times a second.
MAX_QUERIES = 2_000

router = APIRouter(prefix="/warehouse")


@router.post("/statements")
async def run_statement(
    request: Request,
    response: Response,
    statement: Annotated[str, Body(embed=True, max_length=MAX_STATEMENT)],
) -> dict[str, object]:
    if warehouse.live and len(warehouse.model.queries) >= MAX_QUERIES:
        warehouse.begins_when_idle = True
    warehouse.prepare()
    try:
        rules.demand(statement, warehouse.model.settings)
    except ValueError as error:
        raise HTTPException(422, [{"loc": ["body", "statement"], "msg": str(error)}]) from None
    if len(warehouse.model.queries) >= MAX_QUERIES:
        raise HTTPException(429, f"The model takes {MAX_QUERIES} statements in one run.")
    if (caller := request.state.call.caller) is None:
        # Only tasks move the clock, so any other client would wait for ever.
        response.status_code = 202
        return {"state": warehouse.model.submit(statement).state}
    submission = warehouse.hold(caller, statement)
    await wait_for(submission.ticket, request, withdraw=lambda: warehouse.withdraw(submission))
    if submission.query and submission.query.state == "timed out":
        seconds = warehouse.model.settings.queue_timeout
        raise HTTPException(408, f"The statement was cancelled after {seconds} s in the queue.")
    return {"state": "success"}
