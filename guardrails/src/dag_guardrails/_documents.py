"""Reads the JSON and YAML files that users supply. No error quotes a file: it may hold secrets."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dag_guardrails._findings import GuardrailsError

YAML = (".yaml", ".yml")


@contextmanager
def using(path: Path, *, kind: str, max_bytes: int, fix: str) -> Iterator[bytes]:
    """Gives the file's bytes. A ValueError in the block says why they cannot be used."""
    try:
        with path.open("rb") as file:
            if len(content := file.read(max_bytes + 1)) > max_bytes:
                raise ValueError(f"it is larger than {max_bytes:,} bytes")
        yield content
    except json.JSONDecodeError as error:
        raise GuardrailsError(
            f"The {kind} {path} is not plain JSON, which allows no comments and no comma after "
            f"the last item. See line {error.lineno}, column {error.colno}. {fix}"
        ) from None
    except UnicodeDecodeError:
        raise GuardrailsError(f"The {kind} {path} is not in UTF-8. Save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise GuardrailsError(f"Cannot use the {kind} {path}: {cause}. {fix}") from None


def from_json(content: bytes) -> Any:
    if not content.strip():
        raise ValueError("it is empty")
    return json.loads(content, object_pairs_hook=without_repeats)


def from_yaml(content: bytes) -> Any:
    import yaml  # Airflow depends on it

    try:
        return yaml.safe_load(content)
    except yaml.reader.ReaderError:
        raise ValueError("it is not text in UTF-8") from None
    except yaml.MarkedYAMLError as error:
        near = f" near line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"it is not valid YAML{near}. Look for a tab or a missing quote") from None


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{key!r} is in it twice")
    return result
