"""The Variables and Connections that Airflow has exported, for files that read them at import."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from dag_guardrails import _documents

MAX_BYTES = 5_000_000
#: Shorter values, such as "1" or "eu", are also parts of ordinary words.
SHORTEST_SECRET = 4
_FIELDS = {"conn_type", "description", "login", "password", "host", "port", "schema", "extra"}
_ASTRO_SECTIONS = {"connections", "pools", "variables"}


class Exports(NamedTuple):
    """Each value is the text that a secrets backend returns for it."""

    variables: Mapping[str, str]
    connections: Mapping[str, str]

    def masked(self, text: str) -> str:
        """An exception can quote a value, and the report goes into the logs of CI."""
        values = [*self.variables.values(), *self.connections.values()]
        secrets = {part for value in values for part in _parts(value) if part in text}
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


def read(variables: Path | None, connections: Path | None) -> Exports:
    return Exports(
        _variables(variables) if variables else {}, _connections(connections) if connections else {}
    )


def _variables(path: Path) -> dict[str, str]:
    fix = "Write it with `airflow variables export variables.json`."
    with _documents.using(path, kind="Variables file", max_bytes=MAX_BYTES, fix=fix) as content:
        return {key: _variable(value) for key, value in _by_name(path, content).items()}


def _variable(value: Any) -> str:
    # Airflow 3 exports a Variable that has a description in this form.
    if isinstance(value, dict) and value.keys() == {"value", "description"}:
        value = value["value"]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _connections(path: Path) -> dict[str, str]:
    fix = "Write it with `airflow connections export connections.json`."
    with _documents.using(path, kind="Connections file", max_bytes=MAX_BYTES, fix=fix) as content:
        given = (
            _from_env(content) if path.name.lower().endswith(".env") else _by_name(path, content)
        )
        return {name: _connection(name, value) for name, value in given.items()}


def _connection(name: str, value: Any) -> str:
    if isinstance(value, str) and re.match(r"[\w+.-]+://", value):
        return value
    if isinstance(value, str) and value.startswith("{"):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    if not isinstance(value, dict) or not value or not value.keys() <= _FIELDS:
        raise ValueError(f"{name!r} is not a URI, or an object of {', '.join(sorted(_FIELDS))}")
    # YAML reads a password such as 1234 as a number.
    scalars = {k: str(v) for k, v in value.items() if not isinstance(v, dict | list | None)}
    extra = {"extra": value["extra"]} if isinstance(value.get("extra"), dict) else {}
    return json.dumps(scalars | extra, default=str)


def _by_name(path: Path, content: bytes) -> dict[str, Any]:
    is_yaml = path.suffix.lower() in _documents.YAML
    document = (_documents.from_yaml if is_yaml else _documents.from_json)(content)
    if not isinstance(document, dict):
        raise ValueError("it is not an object with a key for each name")
    if not is_yaml:
        return document
    if isinstance(astro := document.get("airflow"), dict) and astro.keys() & _ASTRO_SECTIONS:
        raise ValueError("it has Astro's settings, from which the check reads only the pools")
    try:
        # YAML has values that JSON lacks, such as dates.
        return dict(json.loads(json.dumps(document, default=str)))
    except TypeError:
        raise ValueError("it has a date as a key. Put that in quotes") from None


def _from_env(content: bytes) -> dict[str, Any]:
    pairs = []
    for number, line in enumerate(content.decode("utf-8-sig").splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            if not (found := re.fullmatch(r"\s*([\w.-]+)\s*=\s*(.*?)\s*", line)):
                raise ValueError(f"line {number} is not like `conn_id=URI`")
            if found[1].startswith("AIRFLOW_CONN_"):
                raise ValueError(f"line {number} names an environment variable, not a conn_id")
            # A URI has no spaces, so it ends before a comment.
            uri = re.fullmatch(r"""(['"]?)([\w+.-]+://\S*?)\1(\s+#.*)?""", found[2])
            pairs.append((found[1], uri[2] if uri else found[2]))
    return _documents.without_repeats(pairs)


def _parts(value: Any) -> Iterator[str]:
    """The value, and each text in it that a DAG file could take out."""
    if isinstance(value, dict):
        yield from _parts([each for key, each in value.items() if key != "conn_type"])
    elif isinstance(value, list):
        for each in value:
            yield from _parts(each)
    elif type(value) is int and len(str(value)) >= SHORTEST_SECRET:
        yield str(value)
    elif isinstance(value, str) and len(value) >= SHORTEST_SECRET:
        yield from (value, repr(value)[1:-1], json.dumps(value)[1:-1])
        # As in the result of Connection.get_uri.
        raw = value.encode(errors="replace")
        yield from (quote(raw, safe=""), quote_plus(raw))
        with contextlib.suppress(ValueError):
            if "://" in value and not value.startswith(("{", "[")):
                uri = urlsplit(value)
                login = [uri.username or "", uri.password or ""]
                query = [each for _, each in parse_qsl(uri.query)]
                yield from _parts([*login, *map(unquote, login), *query])
            else:
                yield from _parts(json.loads(value))
