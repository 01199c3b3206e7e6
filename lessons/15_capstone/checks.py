"""Lab 15's scorecard. The whole close is run once, and every resource's record is read."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from random import Random
from typing import Any, NamedTuple

from labkit._control.experiment import MovingTask
from labkit._course import deployment
from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import Repair
from labkit._course.incident_folder import DAG_IDS
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record
from labkit._polling import Deadline
from labkit._resources.databases import connections
from labkit._resources.inventory import load
from labkit._resources.warehouse.history import Query

DEADLINE, HOURLY_COST, CONNECTIONS, ROWS, DASHBOARD = 25, 12, 5, 36, 2
TIMEOUT_SECONDS = 300
#: Enough for all the work of one night.
MAX_LISTED = 30
REFRESH = "ALTER TABLE orders REFRESH"
CLOSED = "/supplier/files/month_closed"
REPORTS = [f"/billing/reports/{month}" for month in (1, 2, 3)]
LETTERS = ("statement", "price_list")
TILES = [f"SELECT * FROM {name}" for name in ("layout", "revenue", "returns", "stock")]
_SALES = "SELECT day::text, sum(total)::text, count(*) FROM orders GROUP BY day"
_COUNTING_DEFERRED = "SELECT pool FROM slot_pool WHERE include_deferred"


class Line(NamedTuple):
    name: str
    seen: str
    wanted: str
    met: bool
    details: Sequence[str] = ()

    def __str__(self) -> str:
        if self.met:
            return f"✓ {self.name}: {self.seen}."
        return "\n".join([f"✗ {self.name}: {self.seen}. Required: {self.wanted}.", *self.details])


def _tonight(random: Random) -> dict[str, Any]:
    customers = shop_data.customers(random, 5)
    invoices = [
        {"invoice": f"INV-{number}", "customer": customer, "cents": random.randrange(500, 20_000)}
        for number, customer in zip(random.sample(range(1000, 10_000), 2), customers, strict=False)
    ]
    return {"days": shop_data.trading_days(random, 4), "invoices": invoices, "customers": customers}


def pieces_of_work(night: Mapping[str, Any], sales: Iterable[Sequence[Any]]) -> list[str]:
    """Each is named as the resource that it goes to records it. `sales` has the rows of _SALES."""
    days = [row for row in sales if row[0] in night["days"]]
    return [
        *(f"`MERGE INTO orders VALUES ('{day}', {total})`" for day, total, _ in days),
        *(f"`MERGE INTO ledger VALUES ('{day}', {orders})`" for day, _, orders in days),
        *(_charge(**invoice) for invoice in night["invoices"]),
        *(_letter(customer, letter) for customer in night["customers"] for letter in LETTERS),
        *(f"`GET {path}`" for path in REPORTS),
        *(f"`{statement}`" for statement in (*TILES, REFRESH)),
        f"`PUT {CLOSED}`",
    ]


def _done(record: Record) -> list[str]:
    requests = [
        call
        for call in record.calls
        if call.method == "PUT" or (call.path in REPORTS and call.status == 200)
    ]
    return [
        *(f"`{query.statement}`" for query in record.warehouse.queries if query.state == "success"),
        *(_charge(each.invoice, each.customer, each.cents) for each in record.charges),
        *(_letter(customer, letter) for customer, letter in record.emails),
        *(f"`{call.method} {call.path}`" for call in requests),
    ]


def _charge(invoice: str, customer: int, cents: int) -> str:
    return f"the charge of {cents} cents to customer {customer} for {invoice}"


def _letter(customer: int, letter: str) -> str:
    return f"the letter `{letter}` to customer {customer}"


def _too_early(record: Record) -> list[str]:
    """The merges of orders, the refresh, the notice and the letters must follow each other."""
    queries = record.warehouse.queries
    merged = _last_minute([q for q in queries if q.statement.startswith("MERGE INTO orders")])
    refreshes = [query for query in queries if query.statement == REFRESH]
    makers = {(q.dag_id, q.task_id, q.map_index) for q in refreshes}
    refreshed = max(
        (
            call.end or record.read_at
            for call in record.calls
            if call.path.startswith("/warehouse/")
            and (call.dag_id, call.task_id, call.map_index) in makers
        ),
        default=record.read_at,
    )
    notices = [call.start for call in record.calls if call.method == "PUT"]
    notified = min(notices, default=record.read_at)
    letters = [c for c in record.calls if c.path.startswith("/mail/") and c.start < notified]
    return [
        *(f"`{REFRESH}`" for query in refreshes if query.submitted < merged),
        *(f"`PUT {CLOSED}`" for at in notices if at < refreshed),
        *(_letter(customer, call.file) for call in letters for customer in call.customers),
    ]


def _last_minute(queries: Sequence[Query]) -> float:
    return max((query.ended or 0 for query in queries), default=0)


def _work(record: Record, asked: Sequence[str]) -> Line:
    done, wanted = Counter(_done(record)), Counter(asked)
    flaws = {
        "missing": sorted((wanted - done).elements()),
        "done twice or not requested": sorted((done - wanted).elements()),
        "done too early": sorted(_too_early(record)),
    }
    flaws = {flaw: pieces for flaw, pieces in flaws.items() if pieces}
    seen = [f"{len(pieces)} of {len(asked)} work items {flaw}" for flaw, pieces in flaws.items()]
    details = [f"{flaw.capitalize()}: {_listed(pieces)}." for flaw, pieces in flaws.items()]
    if not seen and record.state != "success":
        seen = ["a run did not succeed"]
    each_once = f"all {len(asked)} work items done once, in order"
    return Line("work", ", ".join(seen) or each_once, each_once, not seen, details)


def _listed(pieces: Sequence[str]) -> str:
    more = len(pieces) - MAX_LISTED
    return "; ".join(pieces[:MAX_LISTED]) + (f"; and {more} more" if more > 0 else "")


def scorecard(record: Record, asked: Sequence[str]) -> list[Line]:
    queries = record.warehouse.queries
    closed = _last_minute([query for query in queries if query.statement not in TILES])
    tiles = [q for q in queries if q.statement in TILES and q.state == "success"]
    served, whole = _last_minute(tiles), {query.statement for query in tiles} == set(TILES)
    cost, peak = record.warehouse.bill.peak_hourly_cost, connections.peak(record.connections)
    refused = sum(call.status == 429 for call in record.calls)
    rows = len({(each.dag_id, each.task_id, each.map_index) for each in record.tries})
    return [
        Line("deadline", f"done at minute {closed:g}", f"by minute {DEADLINE}", closed <= DEADLINE),
        Line(
            "spend",
            f"${cost:g} an hour at the peak",
            f"at most {HOURLY_COST} dollars an hour",
            cost <= HOURLY_COST,
        ),
        Line("connections", f"{peak} at the peak", f"at most {CONNECTIONS}", peak <= CONNECTIONS),
        # How many there are depends on when each retry comes.
        Line("429s", "some requests were refused" if refused else "none", "none", not refused),
        Line("task rows", f"{rows} task instances", f"at most {ROWS}", rows <= ROWS),
        _work(record, asked),
        Line(
            "dashboard",
            f"loaded at minute {served:g}" if whole else "not fully loaded",
            f"by minute {DASHBOARD}",
            whole and served <= DASHBOARD,
        ),
    ]


def _require_no_slack(record: Record) -> None:
    """These two resources take no modelled time, so a pool of 1 would still meet the deadline."""
    reports = [call for call in record.calls if call.path in REPORTS]
    for what, peak, allowed in (
        ("connections to `orders`", connections.peak(record.connections), CONNECTIONS),
        ("requests to the billing API", load.peak_calls(reports), deployment.BILLING_REQUESTS),
    ):
        if peak < allowed:
            raise NotYet(
                seen=f"every line is met, but tasks waited while only {peak} of {allowed} {what} "
                "were in use.",
                wanted="no task waits while its resource has capacity for it.",
            )


def _require_a_pool_for_the_database(record: Record) -> None:
    """A limit on one task or DAG can add up to the right peak by luck."""
    users = {(each.dag_id, each.task_id) for each in record.connections}
    claims = {t.pool: t.pool_slots for t in record.tries if (t.dag_id, t.task_id) in users}
    sizes = {resize.pool: resize.slots for resize in record.resizes}
    if any(sizes[pool] < 0 for pool in claims) or (
        sum(sizes[pool] // slots for pool, slots in claims.items()) > CONNECTIONS
    ):
        raise NotYet(
            seen="every line is met tonight, but the pools of the tasks that use `orders` "
            f"would allow more than {CONNECTIONS} connections.",
            wanted="pools that enforce that limit on any night, with any amount of work.",
        )


def _require_no_waiting_in_a_shared_pool(record: Record, counting_deferred: Set[str]) -> None:
    """A larger pool hides such a sensor, and is then too large whenever the sensor is not there."""
    users = {call.identity for call in record.calls if not call.path.startswith("/supplier/")}
    users |= {each.identity for each in record.connections}
    pools = {each.pool for each in record.tries if each.identity in users}
    waiting = {poke.identity for poke in record.pokes if poke.status == 404}
    for each in record.tries:
        if each.identity not in waiting or each.pool not in pools:
            continue
        pauses = {stint.state for stint in record.stints_if_paused(each)}
        if not pauses or ("deferred" in pauses and each.pool in counting_deferred):
            raise NotYet(
                seen=f"every line is met, but `{each.task_id}` held a slot of `{each.pool}` while "
                "it waited for the close. So the pool is too large when that task is not waiting.",
                wanted="only tasks that use a resource hold slots in its pool.",
            )


def _waits_for_no_file(record: Record, task: MovingTask) -> bool:
    return not record.arrivals and any(poke.task_id == task.task_id for poke in record.pokes)


def month_end(context: CheckContext, files: Mapping[str, str]) -> str:
    deployment.deploy_platform(context, files)
    night = _tonight(context.random)
    asked = pieces_of_work(night, context.lab.sql(_SALES, database="orders").to_numpy())
    deadline = Deadline(TIMEOUT_SECONDS)
    run = context.launch([(dag_id, night) for dag_id in DAG_IDS], deadline)
    # A run that has stalled is left as it is, for lab.why.
    run.wait(deadline, in_vain=_waits_for_no_file)
    record = judging.trusted(run.record())
    return judge_month_end(record, asked, set(context.lab.sql(_COUNTING_DEFERRED).pool))


def judge_month_end(record: Record, asked: Sequence[str], counting_deferred: Set[str]) -> str:
    """`counting_deferred` names the pools that have `include_deferred`."""
    judging.require_exact(record)
    lines = scorecard(record, asked)
    card = "\n".join(map(str, lines))
    if missed := sum(not line.met for line in lines):
        raise NotYet(
            seen=f"the close missed {missed} of the scorecard's 7 lines.\n{card}",
            wanted="all 7 lines are met.",
        )
    _require_a_pool_for_the_database(record)
    _require_no_waiting_in_a_shared_pool(record, counting_deferred)
    _require_no_slack(record)
    return card


EXERCISES = [
    Repair(
        name="month_end",
        procedure=month_end,
        hints=(
            "Work on one missed line at a time. Before you read the code, use the resource's own "
            "record to find which tasks used it, and when. One fix can reveal another fault.",
        ),
        lesson="Successful runs are not enough, so the scorecard uses each resource's own record. "
        '`lab.solution("month_end")` explains the cause of each fault.',
        minutes=75,
    )
]
