"""What a warehouse can be set to, and what a statement asks of it."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Kind = Literal["light", "heavy", "ddl"]

#: A cluster's nodes, which is also the credits that it costs an hour.
NODES = {"XS": 1, "S": 2, "M": 4, "L": 8, "XL": 16, "2XL": 32}
MINIMUM_BILLED_SECONDS = 60
#: How long a cluster that is not the last one idles before it stops.
SCALE_IN_SECONDS = 120
#: How long each kind of statement takes when nothing slows it.
SECONDS: dict[Kind, int] = {"light": 30, "heavy": 600, "ddl": 60}
KINDS: dict[str, Kind] = {
    "SELECT": "light",
    "SHOW": "light",
    "MERGE": "heavy",
    "INSERT": "heavy",
    "COPY": "heavy",
    "ALTER": "ddl",
    "CREATE": "ddl",
    "DROP": "ddl",
}
_DAY = 86_400


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    size: Literal["XS", "S", "M", "L", "XL", "2XL"] = "M"
    max_clusters: int = Field(default=1, ge=1, le=4)
    concurrency_level: int = Field(default=8, ge=1, le=32)
    auto_suspend: int = Field(default=600, ge=1, le=_DAY)
    queue_timeout: int | None = Field(default=None, ge=1, le=_DAY)
    credit_price: float = Field(default=3, gt=0, le=1000)
    #: The nodes that a heavy statement needs if it names one of these tables. Otherwise it is 1.
    large_tables: dict[str, Annotated[int, Field(ge=1, le=32)]] = Field(default={}, max_length=100)


@dataclass(frozen=True)
class Demand:
    kind: Kind
    nodes: int


def demand(statement: str, settings: Settings) -> Demand:
    """Raises ValueError for a statement of no known kind. The SQL is never run."""
    words = re.findall(r"\w+", re.sub(r"--.*", "", statement).upper())
    if not words or words[0] not in KINDS:
        raise ValueError(f"must begin with one of {', '.join(KINDS)}")
    if (kind := KINDS[words[0]]) != "heavy":
        return Demand(kind, 0)
    named = [nodes for table, nodes in settings.large_tables.items() if table.upper() in words]
    return Demand(kind, max(named, default=1))
