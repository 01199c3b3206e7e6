"""Refreshes the sales dashboard, which the night shift works from."""

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import dag, task

TILES = ["revenue", "returns", "stock"]


@task
def query(statement):
    HttpHook("POST", "warehouse").run("/statements", json={"statement": statement})


@dag(default_args={"pool": "warehouse_shop_read"})
def dashboard():
    layout = query.override(task_id="layout")("SELECT * FROM layout")
    layout >> query.override(task_id="tile").expand(statement=[f"SELECT * FROM {t}" for t in TILES])


dashboard()
