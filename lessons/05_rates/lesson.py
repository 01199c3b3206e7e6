# %% [markdown]
# # 05 · A rate-limited API
#
# **Wednesday, 06:40.** The DAG that syncs the customers' balances is failing with `429: Too Many Requests`. It has worked for a year, and nobody has changed it.
# The billing provider allows 5 concurrent requests, and the DAG's [pool](https://airflow.apache.org/docs/apache-airflow/stable/administration-and-deployment/pools.html) has 5 slots.
# A colleague wants to reduce the pool to 1 slot. Will that help?
#
# The provider sets two limits for each API key:
#
# | Limit | In this lab |
# |---|---|
# | **Concurrency limit:** requests at the same time | 5 |
# | **Rate limit:** requests in a *window* of time | 6 in 10 seconds, so that the runs are short |
#
# A window opens with the first request. The API is a mock, but it uses real time, so the seconds differ on each run.
# On two idle CPU cores, the run in the first plot takes 2 to 5 seconds. If yours takes more than 8, close other programs, because a slow machine changes the results.
#
# **Core: 45 minutes.** You will:
#
# - measure how the size of a pool affects the number of 429s;
# - compare six ways to work with a rate limit;
# - make a write safe to retry.
#
# **Going further: 40 minutes.** The concurrency limit, Airflow's jitter, your own retry policy, and a DAG from an empty cell.
#
# The lab ends with the quiz for part 1.

# %%
import labkit

lab = labkit.start("rates")
lab.pools.set("api_billing_shared", 5)

# %% helper=true
# Helper: defines measure() and the functions that count a run's results. Run it. You need not read it.
import pandas as pd

runs = {}  # for the comparison in section 3


def measure(name, dag_id):
    """Run a DAG against the limit of 6 requests in 10 seconds, keep the run, and plot it."""
    lab.billing.configure(requests=6, window=10)
    run = runs[name] = lab.run(dag_id)
    print(f"{name}: {run.state}")
    run.timeline()
    return run


def statuses(run):
    """The number of responses with each HTTP status."""
    return run.calls.status.value_counts().sort_index().to_dict()


def refused(run):
    """The number of 429s."""
    return statuses(run).get(429, 0)


def held_after_a_429(run):
    """The seconds for which tries kept their slots after the API had refused them."""
    key = ["task_id", "map_index", "try_number"]
    refused_at = run.calls.query("status == 429").groupby(key).start.min()
    return (run.tries.set_index(key).end - refused_at).dropna().sum()


def costs_of_the_runs():
    """A row for each run that `measure` has made."""
    rows = {
        name: [refused(run), run.slot_seconds, held_after_a_429(run), run.tries.end.max()]
        for name, run in runs.items()
    }
    columns = ["429s received", "slot-seconds held", "of those, after a 429", "finished after (s)"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).astype(float)


def show_charges(run):
    """Print a summary of the provider's charges. Returns their total in dollars."""
    dollars = run.charges.cents.sum() / 100
    print(f"{run.state}, responses by status: {statuses(run)}")
    print(
        f"{len(run.charges)} charges for {run.charges.invoice.nunique()} invoices: ${dollars:.2f}"
    )
    return dollars


# %% [markdown]
# ## 1. Does a smaller pool help?
#
# The sync fetches 12 customers, with one task for each. The API answers in a few milliseconds. For this experiment only, the window is a whole minute.

# %%
# %%dag sync
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def sync():
    @task(pool="api_billing_shared")
    def fetch(customer):
        return HttpHook("GET", "billing_api").run(f"/customers/{customer}").json()

    fetch.expand(customer=list(range(1, 13)))


sync()

# %%
lab.predict("pool_of_five")
lab.predict("pool_of_one")

# %% [markdown]
# The helper `statuses` counts a run's responses by HTTP status, and `refused` counts its 429s.

# %% anchor="pool-has-no-clock"
lab.billing.configure(requests=6, window=60)
with_slots = {}
for slots in [1, 5]:
    lab.pools.set("api_billing_shared", slots)
    run = with_slots[slots] = lab.run("sync")
    print(f"pool of {slots}: responses by status: {statuses(run)}")

print(run.errors.error.unique().tolist())
run.timeline(limit=6)
lab.explain("pool_of_five", refused(with_slots[5]))

# %%
lab.explain("pool_of_one", refused(with_slots[1]))

# %% [markdown] explains="pool_of_one"
# The rate depends on the pool, and on a duration that you do not control:
#
# > requests per second = slots ÷ seconds per task
#
# With 5 slots and tasks of 10 seconds, that is 30 requests per minute. With tasks of 1 second, it is 300.
#
# **This explains the incident.** The provider had made its API faster. Until then, the slow responses had kept the rate low. A faster machine or
# a faster scheduler has the same effect. Airflow has no setting for tasks per minute. The results of this lab need a machine that can run all 12 tasks within one window.

# %% [markdown]
# ### Find it with Airflow's own tools
#
# At work you cannot read the provider's log, but you can estimate your rate in Airflow:
#
# 1. Follow the last link **Open in Airflow** above, and choose the task `fetch`. `lab.ui()` shows your password.
# 2. In the list of its task instances, count how many have a **Start Date** within the same minute.
# 3. Open a failed instance, and read the error at the end of its log.
#
# The REST API can count across all the DAGs that use a pool. This request lists the task instances that started after a given time. At work, also set `start_date_lte` to the end of the window.

# %%
began = lab.rest("GET", f"/dags/sync/dagRuns/{run.tries.run_id.iloc[0]}").json()["queued_at"]
filters = {"pool": "api_billing_shared", "start_date_gte": began}
found = lab.rest("GET", "/dags/~/dagRuns/~/taskInstances", params=filters).json()
print("task instances started:", found["total_entries"])

# %% [markdown] folded=true
# Twelve task instances started within a few seconds, and the limit is 6 requests per minute. The list has only the latest try of each instance, so with retries the real rate is higher.
#
# ![Airflow's UI lists the 12 instances of fetch. They started within a few seconds, and six of them failed.](../lessons/05_rates/images/start_dates.png)

# %% [markdown]
# ## 2. Four ways to wait after a 429
#
# A task that gets a 429 must send its request again later. Each way to wait has three costs:
#
# - the **429s** that the provider sees;
# - the **slot-seconds** (slots × seconds) that other tasks cannot use;
# - the **time** until the work is done.
#
# ### Plain retries
#
# The helper `measure` runs a DAG against the limit of 6 requests in 10 seconds, and plots the run.

# %%
# %%dag plain_retries
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def plain_retries():
    @task(pool="api_billing_shared", retries=20, retry_delay=timedelta(seconds=1))
    def fetch(customer):
        return HttpHook("GET", "billing_api").run(f"/customers/{customer}").json()

    fetch.expand(customer=list(range(1, 13)))


plain_retries()

# %%
run = measure("plain retries", "plain_retries")

# %% [markdown] folded=true
# The run succeeds. But each red bar is a new process, a new log and a refused request, and the tasks used many retries to wait for one short window.
# A longer `retry_delay` fixes that, if you know the window. But with Airflow's default delay of 5 minutes, this short run would take 5 minutes.

# %% [markdown]
# ### Backoff
#
# If you do not know the window, wait longer before each retry. This is called *backoff*. `retry_exponential_backoff` is the factor by which the delay grows.
# Airflow also adds some *jitter*, a varying extra delay. Section 6 examines it.

# %%
# %%dag backing_off
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

BACKOFF = {"retry_delay": timedelta(seconds=2), "retry_exponential_backoff": 2}


@dag
def backing_off():
    @task(pool="api_billing_shared", retries=20, **BACKOFF)
    def fetch(customer):
        return HttpHook("GET", "billing_api").run(f"/customers/{customer}").json()

    fetch.expand(customer=list(range(1, 13)))


backing_off()

# %%
run = measure("backoff", "backing_off")

# %% [markdown] folded=true
# The gaps grow, so there are fewer 429s. But backoff only guesses the right time. A task can still be waiting long after the next window has opened.

# %% [markdown]
# ### Sleep, then raise
#
# This API's 429 has the header `Retry-After`, which gives the seconds left in the window. A common pattern sleeps for that time inside the task.
# With `check_response` off, the hook returns the response and its headers, and does not raise an exception.

# %%
# %%dag sleep_and_raise
import time
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def sleep_and_raise():
    @task(pool="api_billing_shared", retries=20, retry_delay=timedelta(0))
    def fetch(customer):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/customers/{customer}", extra_options={"check_response": False})
        if response.status_code == 429:
            time.sleep(int(response.headers["Retry-After"]))
        response.raise_for_status()
        return response.json()

    fetch.expand(customer=list(range(1, 13)))


sleep_and_raise()

# %%
lab.predict("refusals_with_sleep")

# %% anchor="sleeping-fills-pool"
run = measure("sleep, then raise", "sleep_and_raise")
lab.explain("refusals_with_sleep", refused(run))

# %% [markdown] explains="refusals_with_sleep"
# The long red bars are the sleeping tasks, and the long grey bar is the task that waits for a slot.
#
# The cost is that five worker processes do nothing for the rest of the window. `execution_timeout` also counts the sleep.
# The benefit is that the full pool stops every other task that uses this API. By the same reasoning, 1,000 waiting customers would still get only five 429s in each window.

# %% [markdown]
# ### A retry policy
#
# Since Airflow 3.3, a task can have a [`retry_policy`](https://airflow.apache.org/docs/apache-airflow/stable/core-concepts/tasks.html#retry-policies). Airflow passes the exception
# to the policy's `evaluate`, in the task's own process. The policy can choose the delay before the next try.
# This policy needs the response's headers, and the hook's own exception does not include them. So the task calls `raise_for_status`, which raises an exception that does.

# %%
# %%dag with_a_policy
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import RetryDecision, RetryPolicy, dag, task
from requests import HTTPError


class ObeyRetryAfter(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        if isinstance(exception, HTTPError) and exception.response.status_code == 429:
            seconds = int(exception.response.headers["Retry-After"])
            return RetryDecision.retry(delay=timedelta(seconds=seconds), reason="rate limit")
        return RetryDecision.default()


@dag
def with_a_policy():
    @task(pool="api_billing_shared", retries=20, retry_policy=ObeyRetryAfter())
    def fetch(customer):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/customers/{customer}", extra_options={"check_response": False})
        response.raise_for_status()
        return response.json()

    fetch.expand(customer=list(range(1, 13)))


with_a_policy()

# %%
lab.predict("refusals_with_a_policy")

# %%
run = measure("retry policy", "with_a_policy")
lab.explain("refusals_with_a_policy", refused(run))

# %% [markdown] explains="refusals_with_a_policy"
# The long red bars are gone. A waiting task is now only a row in the database. Its delay is in `task_instance.retry_delay_override`, which
# `airflow.models.taskinstance:TaskInstance.next_retry_datetime` uses in place of `retry_delay` and backoff.
#
# But **every waiting task is refused once in every window.** Each 429 uses one of its `retries`, and a policy cannot add more. By calculation, 60 customers
# would get 54 + 48 + … + 6 = 270 refusals, and the last tasks would need 9 retries. So use a policy for an occasional 429, not for a backlog.

# %% [markdown]
# ## 3. Two ways to avoid a 429
#
# If you know the limit, you can plan for it. With **pacing**, one task makes all the requests, and sleeps for 10 ÷ 6 seconds after each.
# Its pool has one slot, because two paced tasks at once would double the rate.

# %%
# %%dag paced
import time

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def paced():
    @task(pool="api_billing_paced")
    def fetch_all(customers):
        hook, balances = HttpHook("GET", "billing_api"), []
        for customer in customers:
            balances.append(hook.run(f"/customers/{customer}").json())
            time.sleep(10 / 6)  # also after the last request, because another task may follow
        return balances

    fetch_all(list(range(1, 13)))


paced()

# %%
lab.predict("time_with_pacing")

# %%
lab.pools.set("api_billing_paced", 1)
run = measure("pacing", "paced")
lab.explain("time_with_pacing", run.calls.start.max() - run.calls.start.min())

# %% [markdown] explains="time_with_pacing"
# A retry policy sends the second window's requests as soon as that window opens. Over many windows the difference becomes small, because no method can exceed 6 requests in 10 seconds.

# %% [markdown]
# **Batching** reduces the number of requests. Like many APIs, this one accepts several ids in one request, up to a maximum of 5.

# %%
# %%dag batched
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def batched():
    @task(pool="api_billing_shared")
    def fetch(customers):
        return HttpHook("GET", "billing_api").run("/customers", data={"id": customers}).json()

    fetch.expand(customers=[[1, 2, 3, 4, 5], [6, 7, 8, 9, 10], [11, 12]])


batched()

# %%
run = measure("batching", "batched")

# %% [markdown]
# The helper `costs_of_the_runs` compares the runs that you have made in sections 2 and 3. The plot shows slot-seconds twice: first the total,
# and then the part that tries held after they got a 429.

# %%
costs = costs_of_the_runs()

print("never refused:                ", list(costs.index[costs["429s received"] == 0]))
print("longest in a slot after a 429:", costs["of those, after a 429"].idxmax())
print("fastest:                      ", costs["finished after (s)"].idxmin())
lab.plot(costs, title="What does each method cost in 429s, slots and time?")

# %% [markdown] folded=true
# Plain retries and backoff guess when to retry, so the API can refuse one task several times. Pacing waits in its one slot by design.
# The third panel shows that only "sleep, then raise" waits in its slots after a 429.
#
# The other methods hold slots mainly while their processes start. That time depends on the machine, so the order in the first two panels can differ on yours.
# On a slow machine there are fewer retries, but each try holds its slot for longer. In one measurement on two CPU cores with four other busy processes, plain retries got only ten 429s.
# They held 55 slot-seconds, and "sleep, then raise" held 61.
#
# Choose in this order:
#
# 1. **Batch,** if the API allows it. If there are many batches, they can still exceed the limit.
# 2. **Pace** the remaining requests, in a pool of 1 slot. Batching and pacing also work on Airflow 2.
# 3. **Add a retry policy** or backoff for unexpected 429s, for example when someone else uses your key.
#
# A task that makes many requests has a weakness: its retry starts again from the first customer.

# %% [markdown]
# ## Exercise 1: every customer, once
#
# The check passes 18 customers to the DAG `balances`. The API allows **6 requests in 5 seconds.** About every fourth request gets a 503, and succeeds if you send it again.
# A 503 also counts towards the limit. The provider bills you for each customer that you fetch successfully. Change the DAG so that:
#
# - **it fetches every customer exactly once,** and the run succeeds;
# - **it gets at most four 429s;**
# - **it takes at most 30 seconds** from the first request to the last.

# %% starter="every_customer_once"
lab.pools.set("api_billing_shared", 5)

# %% starter="every_customer_once"
# %%dag balances
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"customers": [1, 2, 3]})
def balances():
    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def fetch(params):
        hook = HttpHook("GET", "billing_api")
        return [hook.run(f"/customers/{customer}").json() for customer in params["customers"]]

    fetch()


balances()

# %% [markdown] proof="every_customer_once"
# The starter fails the check:

# %% proof="every_customer_once"
lab.check("every_customer_once", force=True)

# %% [markdown] answer="every_customer_once"
# Eighteen customers make four batches, so one window also has room for a retry. Each batch is a task, so a retry repeats
# only the request that failed.

# %% answer="every_customer_once"
# %%dag balances
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"customers": [1, 2, 3]})
def balances():
    @task
    def batches(params):
        customers = params["customers"]
        return [customers[start : start + 5] for start in range(0, len(customers), 5)]

    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def fetch(customers):
        return HttpHook("GET", "billing_api").run("/customers", data={"id": customers}).json()

    fetch.expand(customers=batches())


balances()

# %% passes="every_customer_once"
lab.check("every_customer_once")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("every_customer_once")
# lab.check("every_customer_once", force=True).run.calls
# lab.solution("every_customer_once")

# %% [markdown]
# ## 4. Retrying a write
#
# So far, every request was a read. This DAG *charges* four invoices. Its task has retries, because any call over a network can fail.

# %%
# %%dag charge
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def charge():
    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def pay(number):
        invoice = {"invoice": f"INV-{number}", "customer": number, "cents": 2500}
        HttpHook("POST", "billing_api").run("/charges", json=invoice)

    pay.expand(number=[1, 2, 3, 4])


charge()

# %%
lab.predict("total_charged")

# %% [markdown]
# The helper `show_charges` summarizes `run.charges`, which is the provider's own record of the charges.

# %% anchor="charged-twice"
lab.billing.configure(error_every=2)
dollars = show_charges(lab.run("charge"))
lab.explain("total_charged", dollars)

# %% [markdown] explains="total_charged"
# With a real provider, the total could be anything from 100 to 150 dollars, and nothing in Airflow tells you which. You have the same doubt after a timeout, or when a worker process dies after it has sent a request.
# `retries=0` does not help: the person who clears the task in the morning has the same doubt.
#
# The write must be *idempotent*: a repeated request must have no further effect. Only the provider knows whether it has seen a request before, so send it an **idempotency key.**
# When the provider gets a key again, it returns its first result and does nothing else. The key must be the same on every try.

# %% [markdown]
# The next DAG adds one header, `Idempotency-Key`. Its value identifies the task instance.

# %%
# %%dag charge_with_key
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def charge_with_key():
    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def pay(number, ti=None):
        invoice = {"invoice": f"INV-{number}", "customer": number, "cents": 2500}
        key = {"Idempotency-Key": f"{ti.dag_id}/{ti.run_id}/{ti.task_id}/{ti.map_index}"}
        HttpHook("POST", "billing_api").run("/charges", json=invoice, headers=key)

    pay.expand(number=[1, 2, 3, 4])


charge_with_key()

# %%
lab.billing.configure(error_every=2)
dollars = show_charges(lab.run("charge_with_key"))

# %% [markdown] folded=true
# The errors and the retries are the same, and the total is now \$100. This key is the usual advice, and it makes *retries* safe. The exercise needs more.

# %% [markdown]
# ## Exercise 2: charge each invoice once
#
# The DAG `collect` sends a key, but finance still reports wrong charges. **Make it charge every invoice exactly once.**
#
# The check makes two runs, in which some requests get 502. Between them, it restarts the scheduler, and changes the date that the tasks see to a later one.
# The second run repeats some invoices of the first run, and adds a new one. One customer really owes the same amount on two invoices.

# %% starter="charge_once"
lab.pools.set("api_billing_shared", 5)

# %% starter="charge_once"
# %%dag collect
from datetime import timedelta
from uuid import uuid4

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"invoices": [{"invoice": "INV-1", "customer": 7, "cents": 2500}]})
def collect():
    @task
    def due(params):
        return params["invoices"]

    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def pay(invoice):
        key = {"Idempotency-Key": str(uuid4())}
        HttpHook("POST", "billing_api").run("/charges", json=invoice, headers=key)

    pay.expand(invoice=due())


collect()

# %% [markdown] proof="charge_once"
# The starter fails the check:

# %% proof="charge_once" anchor="key-for-each-try"
lab.check("charge_once", force=True)

# %% [markdown] answer="charge_once"
# Each invoice must be charged once, so the key identifies the invoice and nothing else. If you must shorten a key, use `hashlib`. Python's `hash` of a string changes when the process restarts.

# %% answer="charge_once"
# %%dag collect
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(params={"invoices": [{"invoice": "INV-1", "customer": 7, "cents": 2500}]})
def collect():
    @task
    def due(params):
        return params["invoices"]

    @task(pool="api_billing_shared", retries=2, retry_delay=timedelta(0))
    def pay(invoice):
        key = {"Idempotency-Key": f"charge/{invoice['invoice']}"}
        HttpHook("POST", "billing_api").run("/charges", json=invoice, headers=key)

    pay.expand(invoice=due())


collect()

# %% passes="charge_once"
lab.check("charge_once")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("charge_once")
# lab.check("charge_once", force=True).run.charges
# lab.solution("charge_once")

# %% [markdown]
# This is the end of the core. If you stop here, first read **Take to production** and take the **Quiz**, at the end of the lab.
#
# # Going further
#
# ## 5. The concurrency limit
#
# The provider's other limit is 5 concurrent requests. It matters when responses are slow, as they are for monthly reports.
# Here, the API's gate (lab 00) delays each report until the scheduler has started every task that it can. The DAG runs twice: with 8 slots, and then with 5.

# %%
# %%dag reports
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag
def reports():
    @task(pool="api_billing_shared")
    def fetch(month):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/reports/{month}", extra_options={"check_response": False})
        if not response.ok:
            raise RuntimeError(f"{response.status_code} {response.text}")

    fetch.expand(month=list(range(1, 9)))


reports()

# %%
lab.predict("slow_responses")

# %% anchor="concurrency-limit"
lab.billing.configure(requests=100, window=60, concurrent=5)
for slots in [8, 5]:
    lab.pools.set("api_billing_shared", slots)
    run = lab.run("reports")
    print(
        f"pool of {slots}: {refused(run)} refused, {run.calls.retry_after.count()} with Retry-After",
        *run.errors.error.unique(),
        sep="\n  ",
    )

lab.explain("slow_responses", refused(run))

# %% [markdown] explains="slow_responses"
# With 8 slots, the API refused three requests. Their status is the same 429, but they have no `Retry-After`, because the provider cannot know when your other requests will end.
# So read the body of a 429 before you choose a fix, and do not assume that the header is there.
#
# Both limits apply to the *API key*. So create one pool for each key, and give Airflow a key that the shop's checkout does not use.

# %% [markdown]
# ## 6. Does jitter spread the retries?
#
# If clients fail together and wait for the same time, they all retry together. **Jitter** adds a varying amount to each delay, so that the retries happen at different times.
# Airflow's backoff includes jitter. This DAG has five mapped instances of one task, and five separate tasks. Each fails once, and has a `retry_delay` of 7 seconds.

# %%
# %%dag jitter
from datetime import timedelta

from airflow.sdk import dag, task


@task(retries=1, retry_delay=timedelta(seconds=7), retry_exponential_backoff=2)
def refused(number, ti=None):
    if ti.try_number == 1:
        raise ConnectionError("429")


@dag
def jitter():
    refused.override(task_id="mapped").expand(number=list(range(5)))
    for number in range(5):
        refused.override(task_id=f"separate_{number}")(number)


jitter()

# %% helper=true
# Helper: defines spread_out(), which compares the delays before the retries. Run it. You need not read it.


def spread_out(run):
    """Which kinds of task had delays that differ by more than 2.5 s. None if a kind had no retry."""
    tries = run.tries.set_index(["task_id", "map_index"])
    delays = tries.query("try_number == 2").scheduled - tries.query("try_number == 1").end
    kinds = []
    for kind in ["mapped", "separate"]:
        own = delays.filter(like=kind).dropna()
        if own.empty:
            return None
        differ = own.max() - own.min() > 2.5
        print(f"{kind}: the delays differ by more than 2.5 s: {differ}")
        kinds += [kind] if differ else []
    return " and ".join(kinds) or "neither"


# %%
lab.predict("retry_delays")

# %% [markdown]
# The helper `spread_out` measures each delay, from the end of the first try until the second try is scheduled.

# %% anchor="jitter-in-step"
run = lab.run("jitter")

kinds = spread_out(run)
run.timeline(title="When does each task start its second try?")
lab.explain("retry_delays", kinds)

# %% [markdown] explains="retry_delays"
# `airflow.models.taskinstance:TaskInstance.next_retry_datetime` hashes the DAG id, the task id, the logical date and the try number.
# So if a thousand mapped instances fail together, they also retry together. A pool then starts only a few at a time.
# To spread them, add `random.uniform` to the delay in a retry policy.
#
# Jitter only makes a delay longer. With backoff, the first delay is between `retry_delay` and twice `retry_delay`.

# %% [markdown]
# ## Exercise 3: a policy for a real API
#
# The policy in section 2 assumes that `Retry-After` is always a number. The HTTP standard also allows a date, such as `Wed, 04 Mar 2026 06:40:00 GMT`, and the header can be
# missing. When a policy raises an exception, Airflow logs it and uses `retry_delay`. So nobody has noticed the mistake. **Fix the policy.**
#
# | Response | The task should |
# |---|---|
# | 429 with `Retry-After`, in either form | try again at that time, or up to 30 seconds later |
# | Any 4xx other than 429 | fail immediately. For this API, the request is wrong and will be wrong again. |
# | Anything else, such as a 503, or a 429 without the header | try again after its `retry_delay` of one minute |
#
# A policy can return `RetryDecision.retry(delay=...)`, `RetryDecision.fail()` or `RetryDecision.default()`.
#
# In the check, the API's window is up to 50 minutes long. The check does not wait for the retries. It reads their planned times from Airflow.

# %% starter="honour_retry_after"
lab.pools.set("api_billing_shared", 5)

# %% starter="honour_retry_after"
# %%dag patient_sync
from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import RetryDecision, RetryPolicy, dag, task
from requests import HTTPError


class BillingPolicy(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        if isinstance(exception, HTTPError) and exception.response.status_code == 429:
            seconds = int(exception.response.headers["Retry-After"])
            return RetryDecision.retry(delay=timedelta(seconds=seconds))
        return RetryDecision.default()


RETRIES = {"retries": 5, "retry_delay": timedelta(minutes=1), "retry_policy": BillingPolicy()}


@dag(params={"customers": [1, 2]})
def patient_sync():
    @task
    def customers(params):
        return params["customers"]

    @task(pool="api_billing_shared", **RETRIES)
    def fetch(customer):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/customers/{customer}", extra_options={"check_response": False})
        response.raise_for_status()
        return response.json()

    fetch.expand(customer=customers())


patient_sync()

# %% [markdown] proof="honour_retry_after"
# The starter fails the check:

# %% proof="honour_retry_after" anchor="retry-after-date"
lab.check("honour_retry_after", force=True)

# %% [markdown] answer="honour_retry_after"
# The standard library parses the date. The few random seconds are jitter, which mapped instances do not otherwise get (section 6).
# The policy also limits the delay to one hour. `max_retry_delay` does not apply to a policy's delay, so one wrong header could make the task wait for days.

# %% answer="honour_retry_after"
# %%dag patient_sync
import random
import time
from datetime import timedelta
from email.utils import parsedate_to_datetime

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import RetryDecision, RetryPolicy, dag, task
from requests import HTTPError


def seconds_left(header):
    if header.isdigit():
        return int(header)
    return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)


class BillingPolicy(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        if not isinstance(exception, HTTPError):
            return RetryDecision.default()
        status = exception.response.status_code
        if status == 429 and (header := exception.response.headers.get("Retry-After")):
            seconds = min(seconds_left(header), 3600) + random.uniform(0, 5)
            return RetryDecision.retry(delay=timedelta(seconds=seconds))
        if status < 500 and status != 429:
            return RetryDecision.fail(reason=f"{status} will not go away")
        return RetryDecision.default()


RETRIES = {"retries": 5, "retry_delay": timedelta(minutes=1), "retry_policy": BillingPolicy()}


@dag(params={"customers": [1, 2]})
def patient_sync():
    @task
    def customers(params):
        return params["customers"]

    @task(pool="api_billing_shared", **RETRIES)
    def fetch(customer):
        hook = HttpHook("GET", "billing_api")
        response = hook.run(f"/customers/{customer}", extra_options={"check_response": False})
        response.raise_for_status()
        return response.json()

    fetch.expand(customer=customers())


patient_sync()

# %% passes="honour_retry_after"
lab.check("honour_retry_after")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("honour_retry_after")
# lab.check("honour_retry_after", force=True).run.calls
# lab.solution("honour_retry_after")

# %% [markdown]
# ## Exercise 4: a DAG from an empty cell
#
# **Write the DAG `sync_and_charge`.** It fetches the balance of each invoice's customer, and charges that amount for the invoice.
#
# | Part | Specification |
# |---|---|
# | Input | `params["invoices"]` is a list of 1 to 5 items such as `{"invoice": "INV-1", "customer": 7}`. |
# | Connection | `billing_api` |
# | Balances | `GET /customers?id=7&id=8` returns a list of items such as `{"id": 7, "balance_cents": 2500}`. |
# | Charges | `POST /charges` takes JSON such as `{"invoice": "INV-1", "customer": 7, "cents": 2500}`, and the header `Idempotency-Key`. |
# | Rate limit | **4 requests in 2 seconds.** Requests that get a 5xx count too. |
# | Errors | Some requests get 502 or 503, and succeed if you send them again. |
#
# The check makes two runs, one after the other, with four invoices each. Two of the invoices are in both runs. To pass:
#
# - **both runs succeed, and every invoice is charged once,** for the right amount;
# - **each run gets all its balances from one successful request;**
# - **no request gets a 429;**
# - **the two runs together take at most 30 seconds,** from the first request to the last.
#
# The next cell creates a pool with one slot, which you can use.

# %%
lab.pools.set("api_billing_paced", 1)

# %% starter="sync_from_scratch"
# Replace this comment with your DAG. The first line of the cell must be: %%dag sync_and_charge

# %% [markdown] proof="sync_from_scratch"
# This typical first attempt batches and paces its requests, but its key includes the run id. It fails the check:

# %% proof="sync_from_scratch"
# %%dag sync_and_charge
import time

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def send(method, path, **options):
    hook = HttpHook(method, "billing_api")
    for _ in range(3):
        response = hook.run(path, extra_options={"check_response": False}, **options)
        time.sleep(2 / 4)
        if response.status_code < 500:
            break
    response.raise_for_status()
    return response.json()


@dag(params={"invoices": [{"invoice": "INV-1", "customer": 7}]})
def sync_and_charge():
    @task(pool="api_billing_paced")
    def charge_all(params, run_id=None):
        ids = [invoice["customer"] for invoice in params["invoices"]]
        customers = send("GET", "/customers", data={"id": ids})
        balances = {customer["id"]: customer["balance_cents"] for customer in customers}
        for invoice in params["invoices"]:
            charge = {**invoice, "cents": balances[invoice["customer"]]}
            key = {"Idempotency-Key": f"{run_id}/{invoice['invoice']}"}
            send("POST", "/charges", json=charge, headers=key)

    charge_all()


sync_and_charge()

# %% proof="sync_from_scratch"
lab.check("sync_from_scratch", force=True)

# %% [markdown] answer="sync_from_scratch"
# Every request goes through `send`, which paces it and repeats it after a 5xx. A retry of the whole task would fetch the balances again.
# It is safe to repeat a charge, because its key identifies only the invoice. The pool of one slot keeps the rate correct if two runs overlap.

# %% answer="sync_from_scratch"
# %%dag sync_and_charge
import time

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


def send(method, path, **options):
    hook = HttpHook(method, "billing_api")
    for _ in range(3):
        response = hook.run(path, extra_options={"check_response": False}, **options)
        time.sleep(2 / 4)
        if response.status_code < 500:
            break
    response.raise_for_status()
    return response.json()


@dag(params={"invoices": [{"invoice": "INV-1", "customer": 7}]})
def sync_and_charge():
    @task(pool="api_billing_paced")
    def charge_all(params):
        ids = [invoice["customer"] for invoice in params["invoices"]]
        customers = send("GET", "/customers", data={"id": ids})
        balances = {customer["id"]: customer["balance_cents"] for customer in customers}
        for invoice in params["invoices"]:
            charge = {**invoice, "cents": balances[invoice["customer"]]}
            key = {"Idempotency-Key": f"charge/{invoice['invoice']}"}
            send("POST", "/charges", json=charge, headers=key)

    charge_all()


sync_and_charge()

# %% passes="sync_from_scratch"
lab.check("sync_from_scratch")

# %%
# For help, remove the # from one of these lines and run the cell.
# lab.hint("sync_from_scratch")
# lab.check("sync_from_scratch", force=True).run.calls
# lab.solution("sync_from_scratch")

# %% [markdown] folded=true
# # Take to production
#
# - **Find out which limit you have.** A pool enforces a concurrency limit. It does not enforce a rate limit.
# - **Create one pool for each API key,** and give Airflow its own key.
# - **Batch first, then pace, then retry.** Pace at about 80% of the limit, to leave room for retries.
# - **Put only as much work in one task as you are willing to repeat.**
# - **For a long wait, use a retry policy, not `sleep`.** For a few seconds, a sleep costs less than a new try.
#   [dag-triage](../triage/README.md) shows whether a task waits for a pool or for its next try.
# - **Do not retry a request that is wrong.** Some APIs use 408, 409 or 425 for "try again", so read your API's documentation.
# - **Give every write an idempotency key that is built from business data.** Find out how long the provider keeps keys. If you clear a task after that time, it makes a new charge.
#
# For a provider that allows 100 requests per minute:
#
# ```json
# {
#   "api_billing_paced": {
#     "slots": 1,
#     "description": "Key 'airflow', 100 per minute. Each task sends 80, so a second slot exceeds the limit.",
#     "include_deferred": true
#   }
# }
# ```
#
# ```python
# from copperpot.billing import BillingPolicy, fetch_batch  # the policy from exercise 3
#
#
# @task(
#     pool="api_billing_paced",
#     retries=5,
#     retry_policy=BillingPolicy(),
#     retry_delay=timedelta(seconds=30),  # this and the next two apply if the policy sets no delay
#     retry_exponential_backoff=2,
#     max_retry_delay=timedelta(minutes=10),
#     execution_timeout=timedelta(minutes=5),
# )
# def fetch(batches):  # about 50 requests, so a retry takes less than a minute
#     for batch in batches:
#         fetch_batch(batch)
#         time.sleep(60 / 80)
# ```
#
# **How this lab differs from your installation.** This API's window opens with the first request, and a 429 does not count towards the limit. Other APIs use a sliding window or a
# token bucket. Some count 429s, or suspend a key that gets many. Your tasks probably need seconds to start, which lowers a pool's rate and makes each retry more expensive.
# Here, a 503 means that nothing was done, and a 502 means that everything was done. A real status guarantees neither.
#
# **On Airflow 2** there is no retry policy, so a task cannot choose the delay before its next try. Batch and pace as above, set `retry_delay` to the API's window, and raise `AirflowFailException` for a request that is wrong.

# %% [markdown]
# # Quiz
#
# This lab ends part 1. Each of these six questions applies a result to a new situation. The results are from the cores of labs 00 to 05.

# %%
lab.quiz()
