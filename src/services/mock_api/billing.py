"""The billing API. It has limits, fails now and then, and takes money."""

import contextlib
import math
from collections.abc import Hashable, Iterator
from email.utils import formatdate
from itertools import cycle
from typing import Annotated, Literal

from fastapi import APIRouter, Header, HTTPException, Path, Query, Request
from pydantic import BaseModel, ConfigDict, Field

from services.mock_api.holding import hold
from services.mock_api.limiter import Limiter
from services.mock_api.request_log import Call

KEYS = ("airflow", "checkout")
MAX_BATCH = 5

CustomerId = Annotated[int, Field(ge=1, le=1_000_000)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    requests: int = Field(default=100, ge=1, le=100_000)
    window: float = Field(default=60, ge=1, le=3600)
    concurrent: int = Field(default=5, ge=1, le=1000)
    retry_after: Literal["seconds", "date", "absent", "mixed"] = "seconds"
    error_every: int | None = Field(default=None, ge=1)
    #: The customers whose lookup always fails, each with its status.
    statuses: dict[CustomerId, Annotated[int, Field(ge=400, le=599)]] = Field(
        default={}, max_length=1000
    )


class Charge(BaseModel):
    model_config = ConfigDict(extra="forbid")

    invoice: str = Field(min_length=1, max_length=100)
    customer: CustomerId
    cents: int = Field(ge=1, le=100_000_000)


class Billing:
    def __init__(self) -> None:
        #: For the next run.
        self.settings = Settings()
        self.begin()

    def begin(self) -> None:
        """Full allowances and an empty ledger."""
        self.apply_settings()
        self._receipts: dict[tuple[str | None, str], tuple[Charge, int]] = {}
        self.ledger: list[dict[str, object]] = []

    def apply_settings(self) -> None:
        limits = self.settings.model_dump(include={"requests", "window", "concurrent"})
        self._limiters = {key: Limiter(**limits) for key in KEYS}
        form = self.settings.retry_after
        self._forms = cycle(["seconds", "date", "absent"] if form == "mixed" else [form])
        self._error_every = self.settings.error_every
        self.statuses = self.settings.statuses
        self._subjects: set[Hashable] = set()

    @contextlib.contextmanager
    def admitted(self, request: Request) -> Iterator[Call]:
        call: Call = request.state.call
        call.api_key = request.headers.get("X-Api-Key")
        if call.api_key not in self._limiters:
            raise HTTPException(401, "X-Api-Key is missing or unknown.")
        limiter = self._limiters[call.api_key]
        if refusal := limiter.enter(call.start):
            headers = self._retry_after_header(call.start, refusal.retry_after)
            call.retry_after = refusal.retry_after if headers else None
            raise HTTPException(429, refusal.detail, headers)
        try:
            yield call
        finally:
            limiter.leave()

    def fails(self, subject: Hashable) -> bool:
        """True for the first request about every nth subject, so a count of errors is exact."""
        if subject in self._subjects or self._error_every is None:
            return False
        self._subjects.add(subject)
        return len(self._subjects) % self._error_every == 0

    def charge(self, charge: Charge, *, api_key: str | None, key: str | None) -> int:
        """The number of the receipt: a new one, unless `key` has been seen before."""
        if key and (earlier := self._receipts.get((api_key, key))):
            if earlier[0] != charge:
                raise HTTPException(422, "This Idempotency-Key was used for a different charge.")
            return earlier[1]
        self.ledger.append(charge.model_dump() | {"idempotency_key": key})
        if key:
            self._receipts[api_key, key] = (charge, len(self.ledger))
        return len(self.ledger)

    def _retry_after_header(self, now: float, seconds: float | None) -> dict[str, str]:
        if seconds is None or (form := next(self._forms)) == "absent":
            return {}
        # Both forms have whole seconds. Rounding up means that obeying them is enough.
        if form == "date":
            return {"Retry-After": formatdate(math.ceil(now + seconds), usegmt=True)}
        return {"Retry-After": str(math.ceil(seconds))}


billing = Billing()
router = APIRouter(prefix="/billing")


def _customers(request: Request, ids: list[int]) -> list[dict[str, int]]:
    if failing := [each for each in ids if each in billing.statuses]:
        raise HTTPException(billing.statuses[failing[0]], f"Customer {failing[0]} cannot be read.")
    with billing.admitted(request) as call:
        if billing.fails(tuple(ids)):
            raise HTTPException(503, "Please try again.")
        call.customers = ids
        return [{"id": each, "balance_cents": each * 7919 % 20_000} for each in ids]


@router.get("/customers/{customer_id}")
async def customer(request: Request, customer_id: Annotated[CustomerId, Path()]) -> dict[str, int]:
    return _customers(request, [customer_id])[0]


@router.get("/customers")
async def customers(
    request: Request, ids: Annotated[list[CustomerId], Query(alias="id", max_length=MAX_BATCH)]
) -> list[dict[str, int]]:
    return _customers(request, ids)


@router.get("/reports/{month}")
async def report(request: Request, month: Annotated[int, Path(ge=1, le=12)]) -> dict[str, int]:
    with billing.admitted(request):
        await hold(request)
        return {"month": month, "invoices": 900 + 17 * month}


@router.post("/charges", status_code=201)
async def make_charge(
    request: Request,
    charge: Charge,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> dict[str, int]:
    with billing.admitted(request) as call:
        receipt = billing.charge(charge, api_key=call.api_key, key=idempotency_key)
        # The worst kind of failure: the money is taken, and the answer is lost.
        if billing.fails(charge.invoice):
            raise HTTPException(502, "Bad gateway.")
        return {"receipt": receipt}
