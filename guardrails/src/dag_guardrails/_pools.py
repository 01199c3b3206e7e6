"""Reads the file that `airflow pools export` writes."""

import json
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from dag_guardrails._findings import GuardrailsError

DEFAULT_POOL = "default_pool"
UNLIMITED = -1
MAX_BYTES = 5_000_000
_FIX = "Write it with `airflow pools export pools.json`."


class Pool(NamedTuple):
    slots: int
    include_deferred: bool


def read(path: Path) -> dict[str, Pool]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        if not isinstance(document, dict):
            raise ValueError("it is not an object with a key for each pool")
        pools = {name: _pool(name, fields) for name, fields in document.items()}
    except json.JSONDecodeError as error:
        raise GuardrailsError(
            f"The pools file {path} is not plain JSON, which allows no comments and no comma after "
            f"the last item. At line {error.lineno} it has {error.doc[error.pos :][:20]!r}. {_FIX}"
        ) from None
    except (OSError, ValueError, RecursionError) as error:
        raise GuardrailsError(f"Cannot use the pools file {path}: {error}. {_FIX}") from None
    # Airflow makes this one itself, so a file that is kept by hand may leave it out.
    return {DEFAULT_POOL: Pool(UNLIMITED, include_deferred=False), **pools}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{key!r} is in it twice")
    return dict(pairs)


def _pool(name: str, fields: object) -> Pool:
    if not isinstance(fields, dict) or type(slots := fields.get("slots")) is not int or slots < -1:
        raise ValueError(f'{name!r} needs "slots", a whole number of -1 or more, without quotes')
    if not isinstance(deferred := fields.get("include_deferred", False), bool):
        raise ValueError(f'"include_deferred" of {name!r} must be true or false, without quotes')
    return Pool(slots, deferred)
