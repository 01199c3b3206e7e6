# %% [markdown]
# # What if we resized the pool?
#
# `LOOKUPS` lookups go through a pool of `SLOTS`. Each takes one slot, and keeps one of the inventory API's workers
# busy. The API's owners allow 8.

# %% tags=["parameters"]
SLOTS = 8  # the size of the pool
LOOKUPS = 16  # how many calls the DAG has to make

# %%
import labkit

lab = labkit.start("pools")
limits = {"API workers busy at the peak": 8}

# %%
# %%dag lookups
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32, params={"count": 1})
def lookups():
    @task
    def products(params):
        return list(range(params["count"]))

    @task(pool="api_inventory_shared")
    def look_up(number):
        HttpHook("GET", "inventory_api").run(f"/stock/CP-{number}")

    look_up.expand(number=products())


lookups()

# %% tags=["headline"]
lab.pools.set("api_inventory_shared", SLOTS)
run = lab.run("lookups", conf={"count": LOOKUPS})
run.timeline(limit=8, title=f"With a pool of {SLOTS}, the peak on the API was {run.peak_load}")

headline = {
    "API workers busy at the peak": run.peak_load,
    "finished after (s)": round(float(run.tries.end.max()), 1),
}
print(headline)

# %% [markdown]
# The load follows the pool until the work runs out, and Airflow calls every size a success. Only the API's owners can
# tell you which is right. Trust the count more than the seconds: these calls are so short that the time is mostly
# Airflow starting tasks.
