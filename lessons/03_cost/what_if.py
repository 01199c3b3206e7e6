# %% [markdown]
# # What if we doubled the pool?
#
# `LOADS` loads of 10 minutes run in a pool of `SLOTS` slots. The warehouse may start up to `CLUSTERS` clusters. Each cluster has 8
# query slots, and costs 24 dollars an hour. Finance's budget is also 24 dollars an hour. The minutes and the dollars are modelled.

# %% tags=["parameters"]
SLOTS = 8  # the size of the pool
LOADS = 32  # how many loads there are
CLUSTERS = 4  # how many clusters the warehouse may start

# %%
import labkit

lab = labkit.start("cost")
limits = {"peak (dollars an hour)": 24}

# %%
# %%dag loads
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32, params={"count": 1})
def loads():
    @task
    def days(params):
        return list(range(params["count"]))

    @task(pool="warehouse_shop_etl")
    def load(day):
        HttpHook("POST", "warehouse").run("/statements", json={"statement": f"MERGE day_{day}"})

    load.expand(day=days())


loads()

# %% tags=["headline"]
lab.warehouse.configure(size="L", max_clusters=CLUSTERS, credit_price=3)
lab.pools.set("warehouse_shop_etl", SLOTS)
run = lab.run("loads", conf={"count": LOADS})
bill = run.bill.to_dict()
run.timeline(title=f"A pool of {SLOTS}: {bill['minutes']:g} minutes and {bill['cost']:.2f} dollars")

headline = {
    "bill (dollars)": bill["cost"],
    "peak (dollars an hour)": bill["peak_hourly_cost"],
    "finished after (min)": bill["minutes"],
}
print(headline)

# %% [markdown]
# In a timeline, white space under the dashed line shows query slots that were paid for and not used. The pool's size sets the peak
# hourly cost, in steps of one cluster. The bill depends on how full those clusters are.
