"""The declared pools: from Airflow's export, from Astro's settings, or from a table of TOML."""

from pathlib import Path
from typing import Any, NamedTuple

from dag_guardrails import _documents

DEFAULT_POOL = "default_pool"
UNLIMITED = -1
MAX_BYTES = 5_000_000
_EXPORT = "Write it with `airflow pools export pools.json`."
_ASTRO = "Under `airflow:` and `pools:`, give each pool a `pool_name` and a `pool_slot`."


class Pool(NamedTuple):
    slots: int
    include_deferred: bool


def read(path: Path) -> dict[str, Pool]:
    astro = path.suffix.lower() in _documents.YAML
    fix = _ASTRO if astro else _EXPORT
    with _documents.using(path, kind="pools file", max_bytes=MAX_BYTES, fix=fix) as content:
        if astro:
            return _declared(_from_astro(_documents.from_yaml(content)), size="pool_slot")
        if not isinstance(document := _documents.from_json(content), dict):
            raise ValueError("it is not an object with a key for each pool")
        return _declared(document)


def from_table(table: dict[str, Any]) -> dict[str, Pool]:
    """Each value is a size, or a table like those of the export. Raises ValueError."""
    pools = {name: v if isinstance(v, dict) else {"slots": v} for name, v in table.items()}
    for name, fields in pools.items():
        if unknown := sorted(fields.keys() - {"slots", "include_deferred", "description"}):
            raise ValueError(
                f"{name!r} has {unknown[0]!r}, and takes only slots, include_deferred and "
                "description. Put a pool's name in quotes if it has a dot"
            )
    return _declared(pools)


def _from_astro(document: Any) -> dict[str, Any]:
    section = document.get("airflow") if isinstance(document, dict) else None
    if not isinstance(section, dict) or "pools" not in section:
        raise ValueError("it has no list of pools")
    listed = section["pools"] or []
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise ValueError("its pools are not a list, with a dash before each")
    # A new Astro project has one entry whose values are all empty.
    filled = [each for each in listed if any(each.values())]
    if not all(isinstance(each.get("pool_name"), str | int) for each in filled):
        raise ValueError('a pool has no "pool_name"')
    return _documents.without_repeats([(str(each["pool_name"]), each) for each in filled])


def _declared(pools: dict[str, Any], *, size: str = "slots") -> dict[str, Pool]:
    # Airflow makes this one itself, so a file that is kept by hand may leave it out.
    default = {DEFAULT_POOL: Pool(UNLIMITED, include_deferred=False)}
    return default | {name: _pool(name, fields, size) for name, fields in pools.items()}


def _pool(name: str, fields: object, size: str) -> Pool:
    if not isinstance(fields, dict) or type(slots := fields.get(size)) is not int or slots < -1:
        raise ValueError(f'{name!r} needs "{size}", a whole number of -1 or more, without quotes')
    if not isinstance(deferred := fields.get("include_deferred", False), bool):
        raise ValueError(f'"include_deferred" of {name!r} must be true or false, without quotes')
    return Pool(slots, deferred)
