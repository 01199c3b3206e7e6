# %% [markdown]
# # What if the loads had a larger pool?
#
# Sixteen loads have a pool of `LOAD_SLOTS`, and the 12 reports that arrive just after them have one of `READ_SLOTS`. The
# warehouse has 8 seats and 4 nodes, and here it cancels nothing. Its minutes are modelled.

# %% tags=["parameters"]
LOAD_SLOTS = 4  # the size of warehouse_shop_etl
READ_SLOTS = 16  # the size of warehouse_shop_read

# %%
import labkit

lab = labkit.start("queries")
lab.warehouse.configure(size="M")
limits = {}

# %%
# %%dag loads
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task


@task
def send(sql):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": sql})


with DAG("loads"):
    load = send.override(task_id="load", pool="warehouse_shop_etl")
    load.expand(sql=[f"MERGE INTO table_{n}" for n in range(16)])

with DAG("reports"):
    report = send.override(task_id="report", pool="warehouse_shop_read")
    report.expand(sql=[f"SELECT * FROM report_{n}" for n in range(12)])

# %% tags=["headline"]
lab.pools.set("warehouse_shop_etl", LOAD_SLOTS)
lab.pools.set("warehouse_shop_read", READ_SLOTS)
run = lab.run("loads", "reports")
ended = run.queries.groupby("task_id").ended.max().to_dict()
run.timeline(title=f"A pool of {LOAD_SLOTS} for loads: reports done at minute {ended['report']:g}")

headline = {"reports done (min)": ended["report"], "loads done (min)": ended["load"]}
print(headline)

# %% [markdown]
# The loads gain from a larger pool only until they have every node. Beyond that they take seats from the reports and
# get nothing for them. Once they have all the seats, the reports wait, whatever the size of their own pool.
