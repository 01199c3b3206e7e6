"""Lab 05's exercises. Each is judged on the billing API's log and its ledger."""

from random import Random

from labkit._course import judging
from labkit._course.checks import shop_data
from labkit._course.exercise import Exercise, NotYet
from labkit._evidence.record import Call
from labkit._notebook import readings
from labkit._notebook.session import Session

POOL = "api_billing_shared"
MAX_REFUSALS, MAX_SECONDS = 4, 30
#: How much later than it was told a task may come back.
GRACE_SECONDS = 30


def every_customer_once(session: Session, random: Random) -> str:
    session.billing.configure(requests=6, window=5, error_every=4)
    customers = shop_data.customers(random, 18)
    record = judging.run_to_success(session, ["balances"], {"customers": customers})
    fetched = [customer for call in record.calls for customer in call.customers]
    judging.require_each_once(fetched, customers, "customers")
    if (refused := sum(call.status == 429 for call in record.calls)) > MAX_REFUSALS:
        raise NotYet(seen=f"the API answered 429 {refused} times.", wanted="four at the most.")
    if (seconds := record.calls[-1].start - record.calls[0].start) > MAX_SECONDS:
        raise NotYet(
            seen=f"{seconds:.0f} seconds from the first request to the last.",
            wanted=f"{MAX_SECONDS} at the most. Each try also takes time to start, so make fewer "
            "requests, or make them from one task.",
        )
    return "All 18 customers were fetched once each, in time and within the budget of 429s."


def charge_once(session: Session, random: Random) -> str:
    session.billing.configure(error_every=2)
    numbers, customers = random.sample(range(1000, 10_000), 4), shop_data.customers(random, 3)
    debts = [(customer, random.randrange(500, 20_000)) for customer in customers]
    invoices = [
        {"invoice": f"INV-{number}", "customer": customer, "cents": cents}
        for number, (customer, cents) in zip(numbers, [*debts, debts[0]], strict=True)
    ]
    runs = [("collect", {"invoices": due}) for due in (invoices[:3], invoices[1:])]
    record = judging.run_to_the_end(session, runs)
    charged = [(charge.invoice, charge.customer, charge.cents) for charge in record.charges]
    if len(charged) > len(set(charged)):
        raise NotYet(
            seen=f"{len(charged)} charges for {len(set(charged))} invoices.",
            wanted="one charge for each invoice, however many tries and runs send it.",
        )
    if any(call.status == 422 for call in record.calls):
        raise NotYet(
            seen="the API refused a charge with 422, as it does when two different charges have "
            "the same key, or when a field is wrong.",
            wanted="each invoice is sent as it is, with a key of its own.",
        )
    judging.require_success(record)
    judging.require_each_once(charged, [tuple(each.values()) for each in invoices], "charges")
    return "Two runs sent 4 invoices, some answers were lost, and each invoice was charged once."


def _planned_tries(session: Session) -> dict[tuple[object, ...], float]:
    """When each task that awaits a retry will get it, leaving out any jitter from backoff."""
    clients = session._desk.clients
    runs = readings.snapshot(clients).runs
    rows = clients.metadata.rows(
        """SELECT dag_id, run_id, task_id, map_index, retry_delay_override,
                  date_part('epoch', end_date) AS ended
           FROM task_instance WHERE state = 'up_for_retry'"""
    )
    planned: dict[tuple[object, ...], float] = {}
    for row in rows:
        if (delay := row["retry_delay_override"]) is None:
            delay = runs[row["dag_id"], row["run_id"]].tasks[row["task_id"]].retry_delay
        planned[row["task_id"], row["map_index"]] = row["ended"] + delay
    return planned


def _require_timely_retry(call: Call, planned: float | None) -> None:
    told = "a 429 with `Retry-After`" if call.retry_after else "a 429 without `Retry-After`"
    if call.status != 429:
        told = f"a {call.status}"
    wait = "that time" if call.retry_after else "a minute"
    wanted = f"it ends, and is tried again after {wait}."
    if planned is None:
        raise NotYet(seen=f"a task that got {told} is not waiting for a retry.", wanted=wanted)
    late = planned - call.start - (call.retry_after or 60)
    if not 0 <= late <= GRACE_SECONDS:
        when = "too early" if late < 0 else "too late"
        raise NotYet(seen=f"a task that got {told} will come back {when}.", wanted=wanted)


def honour_retry_after(session: Session, random: Random) -> str:
    window = random.randrange(600, 3000)
    session.billing.configure(requests=1, window=window, retry_after="mixed", error_every=1)
    # One gets a 503, one gets each form of refusal, and no customer has the id 0.
    customers = random.sample([*shop_data.customers(random, 4), 0], 5)
    run = session.trigger("patient_sync", conf={"customers": customers})
    record, planned = run._record(), _planned_tries(session)
    run.stop()
    if any(each.state == "running" for each in record.tries):
        raise NotYet(seen="a task waited while it held its slot.", wanted="it waits as a row.")
    first_tries = [call for call in record.calls if call.try_number == 1]
    paths = [f"/billing/customers/{customer}" for customer in customers]
    judging.require_each_once([call.path for call in first_tries], paths, "requests")
    refused = [call for call in first_tries if call.status in (429, 503)]
    for call in sorted(refused, key=lambda call: (call.retry_after is None, call.status)):
        _require_timely_retry(call, planned.get((call.task_id, call.map_index)))
    [wrong] = [(call.task_id, call.map_index) for call in first_tries if call.status == 422]
    states = [each.state for each in record.tries if (each.task_id, each.map_index) == wrong]
    if wrong in planned or states != ["failed"]:
        raise NotYet(
            seen="the task that asked for a customer who cannot exist got 422, and did not fail "
            "for good.",
            wanted="it fails after that one try.",
        )
    return "Each refused task will come back when it should, and the wrong request failed at once."


EXERCISES = [
    Exercise(
        name="every_customer_once",
        dag_id="balances",
        judge=every_customer_once,
        starter_pools={POOL: 5},
        hints=(
            "Look at the run's `calls`. After the first 503, which customers does the retry ask "
            "for?",
            "There are two things to mend. A retry must repeat only the request that failed, and "
            "18 requests do not fit in one window. Section 3 has two cures for the second.",
            "Add a task that cuts the list into batches of 5, and map `fetch` over them, with "
            '`run("/customers", data={"id": customers})`.',
        ),
        lesson="A task is Airflow's unit of repetition, so cut the work where you want a retry "
        "to begin. One paced task passes too, if it repeats a failed request by itself.",
    ),
    Exercise(
        name="charge_once",
        dag_id="collect",
        judge=charge_once,
        starter_pools={POOL: 5},
        hints=(
            "In the run's `charges`, compare the keys of two charges for the same invoice.",
            "Section 4's key survives a retry, but not a second run. What stays the same whenever "
            "this charge is sent, and differs for every other charge?",
            'Make the key from `invoice["invoice"]`, and from nothing else.',
        ),
        lesson="A key says what counts as the same thing. A try, a run and a place in a list are "
        "accidents of how the charge was sent, and a customer and an amount can truly recur.",
    ),
    Exercise(
        name="honour_retry_after",
        dag_id="patient_sync",
        judge=honour_retry_after,
        starter_pools={POOL: 5},
        hints=(
            "What does `int` do with a date? The log of one of the refused tasks says, under "
            "`Retry policy evaluation failed`.",
            "`email.utils.parsedate_to_datetime` reads such a date. Besides `retry` and "
            "`default`, there is `RetryDecision.fail()`.",
            "Import `time`, and for a date wait `parsedate_to_datetime(header).timestamp() - "
            "time.time()` seconds. With no header, return `default()`. For another status below "
            "500, return `fail()`.",
        ),
        lesson="A policy's own errors never fail a task, so give it unit tests: `evaluate` is a "
        "plain method. Cap the delay too, or one wrong header can park a task for days.",
    ),
]
