"""The known name that a misspelt one probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(name: str, known: Iterable[str], *, otherwise: str) -> str:
    nearest = get_close_matches(name, list(known), n=1)
    return f"Did you mean {nearest[0]}?" if nearest else otherwise
