# %% [markdown]
# # What if the loads had a larger pool?
#
# 16 loads run in a pool of `LOAD_SLOTS` slots. 12 reports arrive just after them, in a pool of `READ_SLOTS` slots. The
# warehouse has 8 query slots and 4 nodes. Here it cancels no statement. Its minutes are modelled.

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
# A larger pool makes the loads end sooner only until they use all the nodes. Above that size, the loads take query slots
# from the reports, and end no sooner. When the loads hold all the query slots, the reports wait, whatever the size of their own pool.
