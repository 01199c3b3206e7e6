"""Lab 05's exercises. Each is judged on the billing API's log and its ledger."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from random import Random
from typing import TypedDict

from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record
from labkit._resources.calls import Call

POOL = "api_billing_shared"
MAX_REFUSALS, MAX_SECONDS = 4, 30
#: How long after the requested time a retry may be planned.
GRACE_SECONDS = 30
#: Between the two runs of `collect`. The day, the weekday, the month and the year all differ.
DAYS_APART = 400
#: What some customers get, besides the API's usual errors.
STATUSES = (400, 404, 410, 500)


class Invoice(TypedDict):
    invoice: str
    customer: int
    cents: int


def _require_api_key(record: Record) -> None:
    if any(call.status == 401 for call in record.calls):
        raise NotYet(
            seen="the API answered 401, because a request had no valid `X-Api-Key`.",
            wanted="each request has that header. It is in the connection's `extra_dejson`.",
        )


def _require_in_time(record: Record, advice: str) -> None:
    if (seconds := record.calls[-1].start - record.calls[0].start) > MAX_SECONDS:
        raise NotYet(
            seen=f"{seconds:.0f} seconds from the first request to the last.",
            wanted=f"at most {MAX_SECONDS} seconds. {advice}",
        )


def every_customer_once(context: CheckContext) -> str:
    context.lab.billing.configure(requests=6, window=5, error_every=4)
    customers = shop_data.customers(context.random, 18)
    record = context.run_to_the_end([("balances", {"customers": customers})])
    return judge_every_customer_once(record, customers)


def judge_every_customer_once(record: Record, customers: Sequence[int]) -> str:
    _require_api_key(record)
    judging.require_success(record)
    fetched = [customer for call in record.calls for customer in call.customers]
    judging.require_each_once(fetched, customers, "customers")
    if (refused := sum(call.status == 429 for call in record.calls)) > MAX_REFUSALS:
        raise NotYet(
            seen=f"the API answered {refused} requests with 429.", wanted="at most four 429s."
        )
    _require_in_time(
        record, "Each try needs time to start, so make fewer requests, or make them from one task."
    )
    return "All 18 customers were fetched once each, in time and with at most four 429s."


def _require_no_double_charge(record: Record, when: str = "") -> None:
    charged = [charge.invoice for charge in record.charges]
    if len(charged) > len(set(charged)):
        raise NotYet(
            seen=f"{len(charged)} charges for {len(set(charged))} invoices.{when}",
            wanted="one charge for each invoice, however many tries and runs send it.",
        )
    if any(call.status == 422 for call in record.calls):
        raise NotYet(
            seen="the API refused a request with 422. This happens when two different charges have "
            "the same key, or when a field is wrong.",
            wanted="each charge has the right fields for its invoice, and its own key.",
        )
    _require_api_key(record)
    judging.require_success(record)


def _require_each_charge(record: Record, invoices: Sequence[Invoice]) -> None:
    charged = [(charge.invoice, charge.customer, charge.cents) for charge in record.charges]
    owed = [(each["invoice"], each["customer"], each["cents"]) for each in invoices]
    judging.require_each_once(charged, owed, "charges")


def _invoices(random: Random) -> list[Invoice]:
    """The first and the last are for the same customer and the same amount."""
    numbers = random.sample(range(1000, 10_000), 4)
    customers = shop_data.customers(random, 3)
    debts = [(customer, random.randrange(500, 20_000)) for customer in customers]
    return [
        {"invoice": f"INV-{number}", "customer": customer, "cents": cents}
        for number, (customer, cents) in zip(numbers, [*debts, debts[0]], strict=True)
    ]


def charge_once(context: CheckContext) -> str:
    context.lab.billing.configure(error_every=2)
    invoices = _invoices(context.random)
    # A task can take the date from its run as well as from its clock, so both differ.
    earlier = (datetime.now(UTC) - timedelta(DAYS_APART)).isoformat()
    run = context.launch([("collect", {"invoices": invoices[:3]})], run_after=earlier)
    judge_first_collection(context.finish(run))
    context.restart_workers()
    # docker/plugins/later_date.py reads this id.
    run_id = f"days_ahead_{DAYS_APART}__{context.random.getrandbits(32):08x}"
    second = [("collect", {"invoices": invoices[1:]})]
    run.add(second, context.deadline(), dag_run_id=run_id)
    return judge_charge_once(context.finish(run), invoices)


def judge_first_collection(record: Record) -> None:
    """An answer that fails here need not wait for the restart and the second run."""
    _require_no_double_charge(record)


def judge_charge_once(record: Record, invoices: Sequence[Invoice]) -> str:
    """`record` has both runs."""
    _require_no_double_charge(
        record, " The second run came after a restart of Airflow, and on a later date."
    )
    _require_each_charge(record, invoices)
    return "Two runs sent 4 invoices. Some responses were lost, and each invoice was charged once."


def require_timely_retry(call: Call, *, ended: float | None, delay: float | None) -> None:
    """`delay` is from the end of the failed try to the next one, or None if there will be none."""
    told = "a 429 with `Retry-After`" if call.retry_after else "a 429 without `Retry-After`"
    if call.status != 429:
        told = f"a {call.status}"
    when = "the time in that header" if call.retry_after else "one minute"
    wanted = f"the try ends, and Airflow retries the task after {when}."
    if delay is None or ended is None:
        raise NotYet(seen=f"a task that got {told} is not waiting for a retry.", wanted=wanted)
    # The header has whole seconds, so a policy may round by one. How long the task took to end
    # does not depend on the policy, so it counts against neither limit.
    wait = call.retry_after or 60
    if ended + delay < call.start + wait - 1:
        raise NotYet(seen=f"a task that got {told} will be retried too early.", wanted=wanted)
    if delay > wait + 1 + GRACE_SECONDS:
        raise NotYet(seen=f"a task that got {told} will be retried too late.", wanted=wanted)


def honour_retry_after(context: CheckContext) -> str:
    customers = shop_data.customers(context.random, 4 + len(STATUSES))
    context.lab.billing.configure(
        requests=1,
        # Far from any round number, so that no fixed delay or cap passes by luck.
        window=context.random.randrange(2740, 2960),
        retry_after="mixed",
        error_every=1,
        statuses=dict(zip(customers, STATUSES, strict=False)),
    )
    # Of the other four, one gets a 503 and the rest a form of 429 each. The id 0 gets a 422.
    customers = context.random.sample([*customers, 0], len(customers) + 1)
    run = context.launch([("patient_sync", {"customers": customers})])
    run.settle(context.deadline())
    # Read first: once the run is stopped, no task waits for a retry.
    try:
        record, delays = judging.trusted(run.record()), context.retry_delays()
    finally:
        run.stop()
    return judge_honour_retry_after(record, customers, delays)


def judge_honour_retry_after(
    record: Record, customers: Sequence[int], delays: Mapping[tuple[object, ...], float]
) -> str:
    """`record` is of a run that has settled, and `delays` is as `CheckContext.retry_delays`."""
    if any(each.state == "running" for each in record.tries):
        raise NotYet(
            seen="a task waited while it held its slot.",
            wanted="the try ends, so that the task holds no slot until its next try.",
        )
    _require_api_key(record)
    first_tries = [call for call in record.calls if call.try_number == 1]
    paths = [f"/billing/customers/{customer}" for customer in customers]
    judging.require_each_once([call.path for call in first_tries], paths, "requests")
    tries = {each.identity: each for each in record.tries}
    retried = {each.identity[:4] for each in record.tries if each.try_number > 1}
    # In a fixed order, so that one policy always gets the same verdict.
    for call in sorted(first_tries, key=lambda c: (c.status != 429, not c.retry_after, c.status)):
        first, instance = tries[call.identity], call.identity[:4]
        delay = 0 if instance in retried else delays.get(instance)
        if call.status == 429 or (call.status or 0) >= 500:
            require_timely_retry(call, ended=first.end, delay=delay)
        elif delay is not None or first.state != "failed":
            raise NotYet(
                seen=f"a task that got a {call.status} "
                f"{'did not fail' if delay is None else 'gets another try'}.",
                wanted="the task fails after one try, for every 4xx other than 429.",
            )
    return "Each retry is planned for the right time, and each wrong request failed immediately."


def sync_from_scratch(context: CheckContext) -> str:
    # With every third, one charge gets a 502, and the second run's lookup gets a 503.
    context.lab.billing.configure(requests=4, window=2, error_every=3)
    numbers = context.random.sample(range(1000, 10_000), 6)
    owed: list[Invoice] = [
        {"invoice": f"INV-{number}", "customer": customer, "cents": _balance(customer)}
        for number, customer in zip(numbers, shop_data.customers(context.random, 6), strict=True)
    ]
    given = [{"invoice": each["invoice"], "customer": each["customer"]} for each in owed]
    runs = [("sync_and_charge", {"invoices": part}) for part in (given[:4], given[2:])]
    return judge_sync_from_scratch(context.run_to_the_end(runs), owed)


def _balance(customer: int) -> int:
    """The `balance_cents` that the billing API gives for this customer."""
    return customer * 7919 % 20_000


def judge_sync_from_scratch(record: Record, invoices: Sequence[Invoice]) -> str:
    """`record` has both runs."""
    if any(call.status == 429 for call in record.calls):
        raise NotYet(
            seen="the API refused at least one request with 429.",
            wanted="no 429. The limit is 4 requests in 2 seconds, including repeated requests.",
        )
    _require_no_double_charge(record)
    _require_each_charge(record, invoices)
    lookups = Counter(call.run_id for call in record.calls if call.customers)
    if max(lookups.values(), default=0) > 1:
        raise NotYet(
            seen="a run fetched balances with more than one successful request.",
            wanted="one request for all the customers of a run. A retry must not fetch them again.",
        )
    _require_in_time(record, "Sleep only as long as the limit requires, and use fewer tasks.")
    return "Each invoice was charged once for its customer's balance, in time and with no 429."


EXERCISES = [
    DagExercise(
        name="every_customer_once",
        dag_id="balances",
        procedure=every_customer_once,
        starter_pools={POOL: 5},
        minutes=8,
        hints=(
            "Look at the run's `calls`. After the first 503, which customers does the retry fetch?",
            "There are two problems. A retry must repeat only the request that failed. And 18 "
            "requests do not fit in one window. Section 3 has two fixes for the second problem.",
            "Add a task that splits the list into batches of 5. Map `fetch` over the batches, and "
            'call `run("/customers", data={"id": customers})`.',
        ),
        lesson="Airflow retries a whole task. So split the work at the points where a retry should "
        "start. One paced task also passes, if it repeats a failed request itself.",
    ),
    DagExercise(
        name="charge_once",
        dag_id="collect",
        procedure=charge_once,
        starter_pools={POOL: 5},
        minutes=5,
        hints=(
            "In the run's `charges`, compare the keys of two charges for the same invoice.",
            "The key in section 4 is the same for a retry, but not for a second run. Which value "
            "is the same each time that this charge is sent, and different for every other charge?",
            'Build the key only from `invoice["invoice"]`.',
        ),
        lesson="The key defines which requests are the same charge. The try, the run, the map "
        "index and the date can all change when a charge is sent again. Python's `hash` changes "
        "after a restart. The customer and the amount are not enough, because a customer can owe "
        "the same amount twice.",
    ),
    DagExercise(
        name="honour_retry_after",
        dag_id="patient_sync",
        procedure=honour_retry_after,
        starter_pools={POOL: 5},
        minutes=10,
        hints=(
            "What does `int` do with a date? Look for `Retry policy evaluation failed` in the logs "
            "of the refused tasks.",
            "`email.utils.parsedate_to_datetime` parses such a date. `RetryDecision` has `fail()` "
            "as well as `retry()` and `default()`.",
            "Import `time`. For a date, wait `parsedate_to_datetime(header).timestamp() - "
            "time.time()` seconds. For a 429 with no header, return `default()`. For any other "
            "status below 500, return `fail()`.",
        ),
        lesson="Airflow only logs an exception in a policy, so write unit tests for yours. "
        "`evaluate` is a normal method. Also set a maximum delay, or one wrong header can make a "
        "task wait for days.",
    ),
    DagExercise(
        name="sync_from_scratch",
        dag_id="sync_and_charge",
        procedure=sync_from_scratch,
        minutes=15,
        hints=(
            "You need three things from this lab: batching, pacing and an idempotency key. One "
            "task can do all the work.",
            "Send every request through one function. It sleeps for 0.5 seconds after each "
            "request, and repeats the request after a 5xx. To read the status, pass "
            '`extra_options={"check_response": False}`.',
            'Fetch the balances with `run("/customers", data={"id": ids})`. Then send each charge '
            'with `run("/charges", json=charge, headers=key)` on a POST hook. Build the key only '
            'from `invoice["invoice"]`.',
        ),
        lesson="Batching reduces the requests, and pacing keeps the rest within the rate limit. "
        "The idempotency key makes it safe to repeat a charge, in the same run or in a later one.",
    ),
]
