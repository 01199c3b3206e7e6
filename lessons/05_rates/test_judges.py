"""Lab 05's judges, on records."""

import pytest

import records
from labkit._course.verdict import NotYet
from labkit._resources.billing.ledger import Charge
from support import checks_of

checks = checks_of("rates")

CUSTOMERS = list(range(1, 19))
INVOICES = [
    {"invoice": f"INV-{number}", "customer": customer, "cents": 100 * customer}
    for number, customer in enumerate([7, 8, 9, 7])
]
# For each customer: the API's status, its Retry-After, and the delay of a right policy.
ANSWERS = {
    1: (400, None, None),
    2: (404, None, None),
    3: (500, None, 60),
    4: (503, None, 60),
    5: (429, None, 60),
    6: (429, 2800, 2800),
}


def run(calls, statuses, state, **fields):
    """`statuses` are those of further requests, which the API refused."""
    refused = [records.call("/billing/customers", status=status) for status in statuses]
    tries = [records.one_try(task_id="send", state=state)]
    return records.record(state=state, calls=[*refused, *calls], tries=tries, **fields)


def every_customer_once(fetched=CUSTOMERS, statuses=(503, 429), seconds=30, state="success"):
    calls = [
        records.call("/billing/customers", customers=fetched[:9], wave=1),
        records.call("/billing/customers", customers=fetched[9:], wave=1 + seconds),
    ]
    return checks.judge_every_customer_once(run(calls, statuses, state), CUSTOMERS)


def collect(charged, statuses=(503,), state="success"):
    charges = [Charge(**each, idempotency_key=each["invoice"]) for each in charged]
    calls = [records.call("/billing/charges", method="POST") for _ in charged]
    return run(calls, statuses, state, charges=charges)


def first_collection(charged=INVOICES[:3], **change):
    return checks.judge_first_collection(collect(charged, **change))


def charge_once(charged=INVOICES, **change):
    return checks.judge_charge_once(collect(charged, **change), INVOICES)


def sync_from_scratch(charged=INVOICES, runs="ab", seconds=30, statuses=(503,), state="success"):
    """`runs` has the run id of each successful lookup."""
    charges = [Charge(**each, idempotency_key=each["invoice"]) for each in charged]
    calls = [records.call("/billing/customers", run_id=each, customers=[7]) for each in runs]
    calls.append(records.call("/billing/charges", method="POST", wave=1 + seconds))
    return checks.judge_sync_from_scratch(run(calls, statuses, state, charges=charges), INVOICES)


def honour_retry_after(answers=ANSWERS, delays=None, states=None, retried=()):
    """`delays` and `states` change those of some customers' tasks."""
    calls, tries, waiting = [], [], {}
    for customer, (status, retry_after, right_delay) in answers.items():
        path = f"/billing/customers/{customer}"
        calls.append(records.call(path, map_index=customer, status=status, retry_after=retry_after))
        delay = (delays or {}).get(customer, right_delay)
        state = (states or {}).get(customer, "failed" if delay is None else "up_for_retry")
        tries.append(records.one_try(map_index=customer, state=state, end=2))
        if delay is not None:
            waiting[tries[-1].identity[:4]] = delay
    tries += [records.one_try(map_index=each, try_number=2, state="failed") for each in retried]
    record = records.record(state="running", calls=calls, tries=tries)
    return checks.judge_honour_retry_after(record, list(ANSWERS), waiting)


@pytest.mark.parametrize(
    ("judge", "change", "words"),
    [
        (every_customer_once, {}, "All 18 customers were fetched"),
        (every_customer_once, {"statuses": [429] * 4}, "All 18 customers were fetched"),
        (charge_once, {}, "each invoice was charged once"),
        (honour_retry_after, {}, "planned for the right time"),
        (sync_from_scratch, {}, "in time and with no 429"),
    ],
)
def test_a_right_answer_passes(judge, change, words):
    assert words in judge(**change)


def test_a_right_first_collection_has_no_finding():
    assert first_collection() is None


@pytest.mark.parametrize(
    "judge", [every_customer_once, first_collection, charge_once, sync_from_scratch]
)
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"statuses": [401], "state": "failed"}, "no valid `X-Api-Key`"),
        ({"state": "failed"}, "the run failed, in send"),
    ],
)
def test_a_failed_run_is_told_why(judge, change, words):
    with pytest.raises(NotYet, match=words):
        judge(**change)


@pytest.mark.parametrize(
    ("judge", "change", "words"),
    [
        (every_customer_once, {"fetched": CUSTOMERS[1:]}, "17 of the 18 customers"),
        (every_customer_once, {"fetched": [1, *CUSTOMERS]}, "and 1 that it did not"),
        (every_customer_once, {"statuses": [429] * 5}, "answered 5 requests with 429"),
        (every_customer_once, {"seconds": 31}, "31 seconds from the first request"),
        (first_collection, {"charged": INVOICES[:3] * 2}, "6 charges for 3 invoices.\nWanted"),
        (first_collection, {"statuses": [422], "state": "failed"}, "refused a request with 422"),
        (charge_once, {"charged": INVOICES * 2}, "8 charges for 4 invoices. The second run"),
        (charge_once, {"statuses": [422], "state": "failed"}, "refused a request with 422"),
        (charge_once, {"charged": INVOICES[:3]}, "3 of the 4 charges"),
        (charge_once, {"charged": [i | {"cents": 700} for i in INVOICES]}, "2 of the 4 charges"),
        (sync_from_scratch, {"statuses": [429], "state": "failed"}, "one request with 429"),
        (sync_from_scratch, {"charged": INVOICES * 2}, "8 charges for 4 invoices"),
        (sync_from_scratch, {"charged": INVOICES[:3]}, "3 of the 4 charges"),
        (sync_from_scratch, {"charged": [i | {"cents": 1} for i in INVOICES]}, "0 of the 4"),
        (sync_from_scratch, {"runs": "abb"}, "more than one successful request"),
        (sync_from_scratch, {"seconds": 31}, "31 seconds from the first request"),
    ],
)
def test_a_wrong_answer_is_told_why(judge, change, words):
    with pytest.raises(NotYet, match=words):
        judge(**change)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"states": {6: "running"}}, "waited while it held its slot"),
        ({"answers": dict.fromkeys(ANSWERS, (401, None, None))}, "no valid `X-Api-Key`"),
        ({"answers": {1: ANSWERS[1]}}, "1 of the 6 requests"),
        ({"delays": {6: None}}, "a 429 with `Retry-After` is not waiting for a retry"),
        ({"delays": {6: 60}}, "a 429 with `Retry-After` will be retried too early"),
        ({"delays": {5: 300}}, "a 429 without `Retry-After` will be retried too late"),
        ({"delays": {3: None}}, "a 500 is not waiting for a retry"),
        ({"delays": {4: None}, "retried": [4]}, "a 503 will be retried too early"),
        ({"delays": {2: 60}}, "a 404 gets another try"),
        ({"retried": [2]}, "a 404 gets another try"),
        ({"states": {1: "success"}}, "a 400 did not fail"),
        # Of several faults, the one about the header comes first.
        ({"delays": dict.fromkeys(ANSWERS, 5)}, "a 429 with `Retry-After` will"),
    ],
)
def test_a_wrong_policy_is_told_why(change, words):
    with pytest.raises(NotYet, match=words):
        honour_retry_after(**change)


@pytest.mark.parametrize("seconds_left", [2800, 2800.01, 2800.99])
@pytest.mark.parametrize("lag", [0.01, 0.6, 9])
def test_a_policys_verdict_does_not_depend_on_rounding_or_the_machines_speed(seconds_left, lag):
    refused = records.call(start=0, end=0, status=429, retry_after=seconds_left)
    date = -(-seconds_left // 1)
    for delay in ((date - lag) // 1, date, date + 30):
        checks.require_timely_retry(refused, ended=lag, delay=delay)
    for delay, words in ((date - 12, "too early"), (date + 33, "too late")):
        with pytest.raises(NotYet, match=words):
            checks.require_timely_retry(refused, ended=lag, delay=delay)
