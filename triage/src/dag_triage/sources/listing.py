"""Reads a list page by page, while Airflow adds and removes its rows.

A row that leaves the list moves the later rows forward, so the next page can skip one.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from dag_triage.errors import TriageError, UnreadableError
from dag_triage.sources.api import Api

Row = TypeVar("Row")
Json = Mapping[str, Any]

#: Airflow's default maximum. A server with a lower one sends fewer.
PAGE = 100
MAX_ROWS = 100_000
PASSES = 3


class ChangingError(UnreadableError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"The list of {name} kept changing while it was read, so rows may be missing."
        )


class TooLongError(TriageError):
    def __init__(self, name: str, total: int) -> None:
        super().__init__(
            f"Airflow lists {total:,} {name}, and dag-triage reads up to {MAX_ROWS:,}. "
            + ("Name one DAG, to read less." if "task" in name else "Use Airflow's UI instead.")
        )


class _Page(NamedTuple, Generic[Row]):
    rows: dict[Hashable, Row]
    total: int


class Listing(Generic[Row]):
    def __init__(
        self,
        api: Api,
        path: str,
        params: Json,
        member: str,
        convert: Callable[[Json], Row],
        identify: Callable[[Json], Hashable],
    ) -> None:
        """With `order_by` in `params`, rows that stay in the list must keep their order."""
        self._api, self._path, self._params = api, path, params
        self._member, self._convert, self._identify = member, convert, identify
        self._name = member.replace("_", " ")
        self._first_page: _Page[Row] | None = None
        #: Every row that was seen, which after a ChangingError may not be all.
        self.seen: dict[Hashable, Row] = {}

    @property
    def total(self) -> int:
        return self._first.total

    @property
    def pages(self) -> int:
        return math.ceil(self._first.total / max(len(self._first.rows), 1))

    def rows(self, *, stable: bool = False) -> list[Row]:
        """All that were in the list throughout. `stable` says that no row can leave it."""
        first = self._first
        if first.total > MAX_ROWS:
            raise TooLongError(self._name, first.total)
        self.seen |= first.rows
        if len(first.rows) >= first.total:
            return list(first.rows.values())
        if len(first.rows) < 2:
            raise ChangingError(self._name)
        if "order_by" in self._params:
            self._read_overlapping(len(first.rows))
        else:
            self._read_counting(len(first.rows), stable=stable)
        return list(self.seen.values())

    @property
    def _first(self) -> _Page[Row]:
        # Not a cached_property: on Python 3.11 that has one lock for all listings.
        if self._first_page is None:
            page = self._page(0)
            # Airflow counts first and lists second. A page that is short twice is its limit.
            self._first_page = self._page(0) if len(page.rows) < min(page.total, PAGE) else page
        return self._first_page

    def _read_overlapping(self, size: int) -> None:
        """If a page shares a row with the pages before it, no row lies between them."""
        step, total = size - max(size // 10, 1), self._first.total
        offsets = range(step, total - size + step, step)
        fetched = dict(zip(offsets, self._api.map(self._page, offsets), strict=True))
        offset = step
        for _ in range(PASSES * (len(offsets) + 2)):
            page = fetched.pop(offset, None) or self._page(offset)
            if offset and page.rows.keys().isdisjoint(self.seen):
                offset -= step
                continue
            self.seen |= page.rows
            if offset + size >= page.total:
                return
            offset += step
        raise ChangingError(self._name)

    def _read_counting(self, size: int, *, stable: bool) -> None:
        """With no order, the only evidence is a count that stays the same and is met."""
        pages = [self._first]
        for _ in range(PASSES):
            pages += self._api.map(self._page, range(size * len(pages), pages[0].total, size))
            this_pass = {key: row for page in pages for key, row in page.rows.items()}
            self.seen |= this_pass
            if {page.total for page in pages} == {len(self.seen if stable else this_pass)}:
                self.seen = self.seen if stable else this_pass
                return
            pages = [self._page(0)]
        raise ChangingError(self._name)

    def _page(self, offset: int) -> _Page[Row]:
        body = self._api.get(self._path, {**self._params, "limit": PAGE, "offset": offset})
        rows = {self._identify(row): self._convert(row) for row in body[self._member]}
        return _Page(rows, body["total_entries"])
