"""What the billing API has charged."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Charge:
    invoice: str
    customer: int
    cents: int
    idempotency_key: str | None
