"""Lab 08's exercises. Each is judged on the exact pairs mailed, and on the rows that it took."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

from labkit._clients.airflow import RunRefusedError
from labkit._course.checking import judging, shop_data
from labkit._course.checking.check_context import CheckContext
from labkit._course.exercise import DagExercise
from labkit._course.verdict import NotYet
from labkit._evidence.record import Record

POOL = "api_mail_shared"
CAP = 12
CAMPAIGNS = ("kettles", "knives", "linen", "pans")

#: A user and a campaign.
Pair = tuple[int, str]


def _mapped_rows(record: Record) -> int:
    """Of the most widely mapped task, since a right answer may have several."""
    return max((each.map_index + 1 for each in record.tries), default=0)


def _require_pairs(record: Record, pairs: Sequence[Pair], *, users: int = 0) -> None:
    """A task that sends nothing may also be mapped over the `users`, which is no product."""
    judging.require_each_once(record.emails, pairs, "emails")
    senders = {call.task_id for call in record.calls if call.customers}
    for task_id, rows in Counter(task for task, _ in _instances(record)).most_common():
        if rows > (len(pairs) if task_id in senders else max(len(pairs), users)):
            raise NotYet(
                seen=f"the right emails, but {rows} task instances for {len(pairs)} pairs.",
                wanted="no row for a pair that is not wanted. One that skips costs as much to "
                "make.",
            )


def _instances(record: Record) -> set[tuple[str, int]]:
    return {(each.task_id, each.map_index) for each in record.tries}


def only_the_pairs(context: CheckContext) -> str:
    users = shop_data.customers(context.random, 3)
    campaigns = shop_data.campaigns(context.random, 3)
    # A user and a campaign each occur twice, so that no dictionary can hold the pairs.
    users, campaigns = [*users, users[0]], [campaigns[1], *campaigns]
    context.random.shuffle(pairs := list(zip(users, campaigns, strict=True)))
    conf = {"users": [user for user, _ in pairs], "campaigns": [name for _, name in pairs]}
    return judge_only_the_pairs(context.run_to_success(["win_back"], conf), pairs)


def judge_only_the_pairs(record: Record, pairs: Sequence[Pair]) -> str:
    _require_pairs(record, pairs)
    return "Each of the 4 pairs was mailed once, and no row was made for any other."


def join_upstream(context: CheckContext) -> str:
    context.start_afresh()
    campaigns = context.random.sample(CAMPAIGNS, 3)
    rows = context.rows(
        """SELECT customer_id, array_agg(campaign), bool_or(cancelled) FROM subscriptions
           WHERE campaign = ANY(%s) GROUP BY 1 ORDER BY 1""",
        [campaigns],
        database="users",
    )
    # One user of each kind, so that the counts in a verdict are the same for any seed.
    two, one, cancelled = (
        context.random.choice([row for row in rows if (len(row[1]), row[2]) == kind])
        for kind in ((2, False), (1, False), (1, True))
    )
    # And one whose only live subscription is to a campaign that was not asked for.
    live = context.rows(
        "SELECT customer_id FROM subscriptions WHERE NOT cancelled", database="users"
    )
    other = context.random.choice(sorted({row[0] for row in live} - {row[0] for row in rows}))
    users = context.random.sample([two[0], one[0], cancelled[0], other], 4)
    pairs = [(user, name) for user, names, _ in (two, one) for name in names]
    record = context.run_to_success(["newsletter"], {"users": users, "campaigns": campaigns})
    return judge_join_upstream(record, users, pairs)


def judge_join_upstream(record: Record, users: Sequence[int], pairs: Sequence[Pair]) -> str:
    """The DAG was given `users`, and `pairs` are their live subscriptions to its campaigns."""
    _require_pairs(record, pairs, users=len(users))
    return "Of 12 possible pairs, the 3 with a live subscription were mailed, and no others made."


def cap_the_product(context: CheckContext) -> str:
    for users, campaigns in ((4, 4), (CAP + 1, 1)):
        conf = {
            "users": shop_data.customers(context.random, users),
            "campaigns": shop_data.campaigns(context.random, campaigns),
        }
        try:
            record = context.run_to_the_end([("announce", conf)])
        except RunRefusedError:
            # A `Param` that limits a list stops the work even earlier than a task can.
            continue
        judge_above_the_cap(record, users, campaigns)
    everyone, names = shop_data.customers(context.random, 6), shop_data.campaigns(context.random, 2)
    record = context.run_to_success(["announce"], {"users": everyone, "campaigns": names})
    return judge_cap_the_product(record, everyone, names)


def judge_above_the_cap(record: Record, users: int, campaigns: int) -> None:
    if record.state != "failed" or record.emails or _mapped_rows(record):
        raise NotYet(
            seen=f"for {users} × {campaigns} pairs, {_mapped_rows(record)} mapped rows were "
            f"made, {len(record.emails)} emails went out, and the run was `{record.state}`.",
            wanted=f"above {CAP} pairs the run fails, with no mapped row and no email.",
        )


def judge_cap_the_product(record: Record, users: Sequence[int], campaigns: Sequence[str]) -> str:
    """For the last run, which is exactly at the cap."""
    _require_pairs(record, list(product(users, campaigns)))
    return f"Two runs above the cap failed before any row was made, and one of {CAP} went through."


EXERCISES = [
    DagExercise(
        name="only_the_pairs",
        dag_id="win_back",
        procedure=only_the_pairs,
        starter_pools={POOL: 16},
        hints=(
            "Two arguments to `expand` multiply. You need one list, in which each item is a pair.",
            "Build it in a task, for `expand_kwargs`. Or use `users().zip(campaigns())`.",
            'Return `[{"user": u, "campaign": c} for u, c in zip(users, campaigns, strict=True)]` '
            "from a task `pairs`, and write `send.expand_kwargs(pairs(users(), campaigns()))`.",
        ),
        lesson="Airflow's own `zip` stops at the shorter list without a word. Python's, with "
        "`strict=True`, fails instead, which is what you want when two lists should match.",
    ),
    DagExercise(
        name="join_upstream",
        dag_id="newsletter",
        procedure=join_upstream,
        starter_pools={POOL: 16},
        hints=(
            "The starter asks the database about one pair at a time, after a row has been made "
            "for it. Ask once, before.",
            "psycopg turns a list into an array, so `WHERE customer_id = ANY(%(users)s)` works. "
            "Remember the cancelled subscriptions.",
            "In a task `pairs`, select `customer_id, campaign` with `get_records`, make a "
            "dictionary of each row, and pass the list to `send.expand_kwargs`.",
        ),
        lesson="A database discards a pair in a microsecond. Airflow needs a row, a scheduling "
        "decision and a process to do the same.",
    ),
    DagExercise(
        name="cap_the_product",
        dag_id="announce",
        procedure=cap_the_product,
        starter_pools={POOL: 16},
        hints=(
            "Each list can be short while their product is not. Where are both lengths known?",
            "A task that is given both lists can raise before it returns. `send` must be "
            "downstream of that task. Do not cut the list short: nobody would notice.",
            "In a task `pairs`, raise `AirflowFailException` if `len(users) * len(campaigns)` is "
            "above the cap. Otherwise return the pairs, for `expand_kwargs`.",
        ),
        lesson="Multiply the lengths before you build the list, and put the arithmetic in the "
        "message. `AirflowFailException` spares you the retries, which would find the same lists.",
    ),
]
