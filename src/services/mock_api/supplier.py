"""The supplier's file server: what sensors wait for. A file can be late, and a request can fail."""

import time
from collections import Counter
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Request
from pydantic import BaseModel, ConfigDict, Field

from services.caller import Caller

MAX_FILES, MAX_ERRORS = 1000, 1000
_NAME = r"^[\w.-]{1,100}$"

FileName = Annotated[str, Field(pattern=_NAME)]
Ordinals = Annotated[list[Annotated[int, Field(ge=1)]], Field(max_length=MAX_ERRORS)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    #: The seconds from the first request for a file until it is there.
    arrivals: dict[FileName, Annotated[float, Field(ge=0, le=86_400)]] = Field(
        default={}, max_length=MAX_FILES
    )
    #: Which requests for a file get a 503, counted from 1.
    errors: dict[FileName, Ordinals] = Field(default={}, max_length=MAX_FILES)


class Supplier:
    def __init__(self) -> None:
        #: For the next run.
        self.settings = Settings()
        self.begin()

    def begin(self) -> None:
        """No file has arrived, or has been asked for."""
        self.apply_settings()
        #: When each file arrived, or will.
        self.arrivals: dict[str, float] = {}
        #: The tries whose latest request got no file.
        self.waiting: set[Caller] = set()

    def apply_settings(self) -> None:
        self._plan = self.settings
        self._requests: Counter[str] = Counter()

    def status(self, name: str) -> int:
        self._requests[name] += 1
        if name in self._plan.arrivals:
            self.arrivals.setdefault(name, time.time() + self._plan.arrivals[name])
        if self._requests[name] in self._plan.errors.get(name, ()):
            return 503
        return 200 if name in self.arrivals and self.arrivals[name] <= time.time() else 404

    def deliver(self, name: str) -> None:
        self.arrivals[name] = min(time.time(), self.arrivals.get(name, time.time()))


supplier = Supplier()
router = APIRouter(prefix="/supplier")


@router.get("/files/{name}")
async def look_for(request: Request, name: Annotated[str, Path(pattern=_NAME)]) -> dict[str, str]:
    status, caller = supplier.status(name), request.state.call.caller
    if status == 200:
        supplier.waiting.discard(caller)
        return {"file": name}
    if caller:
        supplier.waiting.add(caller)
    raise HTTPException(status)


@router.put("/files/{name}", status_code=201)
async def deliver(name: Annotated[str, Path(pattern=_NAME)]) -> dict[str, str]:
    supplier.deliver(name)
    return {"file": name}
