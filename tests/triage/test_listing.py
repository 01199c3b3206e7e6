"""A list that changes between its pages is read whole, or said not to be."""

import random
from operator import itemgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dag_triage.sources.listing import MAX_ROWS, ChangingError, Listing, TooLongError


class Server:
    """After each page, `churn` rows leave and as many arrive."""

    def __init__(self, rows, *, page=100, churn=0, ordered=True, seed=0):
        self.rows, self.stayed = list(range(0, 2 * rows, 2)), set(range(0, 2 * rows, 2))
        self._page, self._churn, self._ordered = page, churn, ordered
        self._random, self.requests = random.Random(seed), 0

    def get(self, path, params):
        self.requests += 1
        rows = self.rows[params["offset"] :][: min(params["limit"], self._page)]
        body = {"rows": [{"id": each} for each in rows], "total_entries": len(self.rows)}
        for _ in range(min(self._churn, len(self.rows))):
            self.stayed.discard(self.rows.pop(self._random.randrange(len(self.rows))))
            if self._random.random() < 0.5:
                self.rows.append(self._random.uniform(0, 2000))
        (self.rows.sort if self._ordered else lambda: self._random.shuffle(self.rows))()
        return body

    def map(self, ask, items):
        return [ask(item) for item in items]


def read(server, *, order=True, **options):
    params = {"order_by": "id"} if order else {}
    return Listing(server, "", params, "rows", itemgetter("id"), itemgetter("id")).rows(**options)


@given(st.integers(0, 900), st.sampled_from([7, 50, 100]), st.integers(0, 40), st.integers(0, 99))
def test_a_row_that_stays_in_a_sorted_list_is_never_missed_in_silence(rows, page, churn, seed):
    server = Server(rows, page=page, churn=churn, seed=seed)
    try:
        found = read(server)
    except ChangingError:
        assert churn > page // 10
    else:
        assert server.stayed <= set(found) and len(found) == len(set(found))


@pytest.mark.parametrize("order", [True, False])
def test_a_quiet_list_costs_little_more_than_its_pages(order):
    server = Server(2000)
    assert read(server, order=order) == server.rows
    assert server.requests <= 23


def test_an_unsorted_list_that_loses_rows_is_not_passed_off_as_whole():
    with pytest.raises(ChangingError):
        read(Server(500, churn=3), order=False)


def test_a_list_that_only_changes_its_order_is_whole_or_refused():
    outcomes = set()
    for seed in range(20):
        server = Server(102, ordered=False, seed=seed)
        try:
            outcomes.add(sorted(read(server, order=False, stable=True)) == sorted(server.rows))
        except ChangingError:
            continue
    assert outcomes == {True}


def test_a_list_past_the_limit_is_refused_at_its_first_page():
    server = Server(MAX_ROWS + 1)
    with pytest.raises(TooLongError, match="100,001"):
        read(server)
    assert server.requests == 1
