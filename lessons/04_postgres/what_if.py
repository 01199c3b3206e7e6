# %% [markdown]
# # What if Airflow's pool were larger than PgBouncer's?
#
# 32 writes use an Airflow pool with `SLOTS` slots. They connect through PgBouncer, which has 20 server connections
# for them.

# %% tags=["parameters"]
SLOTS = 20  # the size of Airflow's pool

# %%
import labkit

lab = labkit.start("postgres")
limits = {"server connections in use": 20}

# %%
# %%dag writes
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import dag, task


@dag(max_active_tasks=32)
def writes():
    @task(pool="postgres_orders_shared")
    def ship(customer):
        sql = "UPDATE orders SET status = 'shipped' WHERE customer_id = %s"
        PostgresHook("orders").run(sql, parameters=[customer])

    ship.expand(customer=list(range(1, 33)))


writes()

# %% tags=["headline"]
lab.pools.set("postgres_orders_shared", SLOTS)
run = lab.trigger("writes")
pools = lab.sql("SHOW POOLS", database="pgbouncer")
[seen] = pools.query("user == 'orders_etl' and database == 'orders'").to_dict("records")
run.wait()
run.timeline(limit=20, title=f"Pool slots: {SLOTS}. Waiting in PgBouncer: {seen['cl_waiting']}")

headline = {
    "server connections in use": seen["sv_active"],
    "tasks waiting in PgBouncer": seen["cl_waiting"],
}
print(headline)

# %% [markdown]
# Up to PgBouncer's `pool_size`, each extra slot uses one more server connection. Above that size, each extra slot adds a task
# that only waits, and that task keeps one of Airflow's worker processes busy.
