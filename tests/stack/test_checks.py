"""Wrong, lazy and unusual answers in labs 00 and 01. `labctl verify` covers the stored ones."""

import pytest

import labkit
import support
from labkit._course import notebooks
from labkit._course.checking import check_context

POOL = "api_inventory_shared"
COMPUTE = {"compute_workers_light": 16}
SKIP_ONE = {'return params["skus"]': 'return params["skus"][1:]'}


def attempt(exercise, edits, pools, role=notebooks.ANSWER, **options):
    return support.attempt(exercise, edits, {POOL: 8} | pools, role, **options)


# name: (exercise, edits to the stored answer, pools, what the verdict must say)
WRONG = {
    "tour: a pool of 1": (
        "all_at_once",
        {"@task\n    def look_up": '@task(pool="one")\n    def look_up'},
        {"one": 1},
        "at most 1 of the 6",
    ),
    "tour: skipped work": ("all_at_once", SKIP_ONE, {}, "5 of the 6 calls"),
    "tour: memorised data": (
        "all_at_once",
        {'return params["skus"]': 'return [f"CP-{n}" for n in range(6)]'},
        {},
        "0 of the 6 calls",
    ),
    "tour: work done twice": (
        "all_at_once",
        {'return params["skus"]': 'return params["skus"] * 2'},
        {},
        "6 that it did not",
    ),
    "tour: a failing task": ("all_at_once", {"/stock/": "/absent/"}, {}, "failed, in look_up"),
    "protect: a pool of 1": ("protect_the_api", {}, {POOL: 1}, "never started"),
    "protect: a pool of 7": ("protect_the_api", {}, {POOL: 7}, "had to wait"),
    "protect: a pool of 9": ("protect_the_api", {}, {POOL: 9}, "9"),
    "protect: skipped work": (
        "protect_the_api",
        {"return params[key]": "return params[key][1:]"},
        {},
        "6 of the 8 calls",
    ),
    "protect: no pool_slots": ("protect_the_api", {", pool_slots=2": ""}, {}, "kept 12"),
    "protect: a pool of its own": ("protect_the_api", {POOL: "mine"}, {"mine": 8}, "busy at once"),
    "protect: half each": (
        "protect_the_api",
        {POOL: "mine"},
        {"mine": 4, POOL: 4},
        "has the size 4",
    ),
    "protect: chained, in a pool of 9": (
        "protect_the_api",
        {'"skus"))\n    export_day': '"skus")) >> export_day'},
        {POOL: 9},
        "has the size 9",
    ),
    "protect: throttled as well": (
        "protect_the_api",
        {"@dag(": "@dag(max_active_tasks=2, "},
        {},
        "had to wait",
    ),
    "protect: lookups overweighted": (
        "protect_the_api",
        {f'@task(pool="{POOL}")': f'@task(pool="{POOL}", pool_slots=2)'},
        {},
        "had to wait",
    ),
    "protect: limits on the tasks in place of the pool": (
        "protect_the_api",
        {
            f'pool="{POOL}", pool_slots=2': "max_active_tis_per_dag=2",
            f'pool="{POOL}"': "max_active_tis_per_dag=4",
        },
        {},
        "kept 16",
    ),
    "protect: a needless dependency": (
        "protect_the_api",
        {'"skus"))\n    export_day': '"skus")) >> export_day'},
        {},
        "yours used only 4 of the 8",
    ),
    "stocktake: a pool of 1": ("stuck_stocktake", {}, {POOL: 1}, "never started"),
    "stocktake: skipped work": (
        "stuck_stocktake",
        {'HttpHook("POST", "inventory_api").run("/recount")': "pass"},
        {},
        "6 of the 7 calls",
    ),
    "stocktake: misspelt pool created": (
        "stuck_stocktake",
        {"@task(pool=POOL)": '@task(pool="api_inventory_share")'},
        {"api_inventory_share": 8},
        "kept 14",
    ),
    "stocktake: pool grown": (
        "stuck_stocktake",
        {"pool_slots=8": "pool_slots=16"},
        {POOL: 16},
        "kept 14",
    ),
    "stocktake: slots understated": ("stuck_stocktake", {"slots=8": "slots=7"}, {}, "kept 9"),
    "name: a pool of 1": ("name_every_pool", {}, COMPUTE | {POOL: 1}, "never started"),
    "name: skipped work": ("name_every_pool", SKIP_ONE, COMPUTE, "5 of the 6 calls"),
    "name: a task deleted": (
        "name_every_pool",
        {"write_order(estimate": "(estimate"},
        COMPUTE,
        "did not run: `write_order`",
    ),
    "name: only the caller": (
        "name_every_pool",
        {"compute_workers_light": "default_pool"},
        {},
        "ran in `default_pool`",
    ),
    "name: the caller in a small compute pool": (
        "name_every_pool",
        {f'@task(pool="{POOL}")': "@task"},
        {"compute_workers_light": 4},
        "kept 12",
    ),
    "name: all in the API's pool": (
        "name_every_pool",
        {"compute_workers_light": POOL},
        {},
        "never called the API",
    ),
    "name: a limit on the caller as well": (
        "name_every_pool",
        {f'pool="{POOL}"': f'pool="{POOL}", max_active_tis_per_dag=4'},
        COMPUTE,
        "yours used only 4 of the 8",
    ),
    "name: the caller renamed": (
        "name_every_pool",
        {"fetch_stock": "look_up"},
        COMPUTE,
        "did not run: `fetch_stock`",
    ),
    "name: off the scheme": (
        "name_every_pool",
        {"compute_workers_light": "misc"},
        {"misc": 4},
        "off the scheme: `misc`",
    ),
}

ALSO_RIGHT = {
    "tour: threads in one task": (
        "all_at_once",
        {
            "look_up.expand(sku=products())": """@task
    def together(skus):
        from concurrent.futures import ThreadPoolExecutor
        hook = HttpHook("GET", "inventory_api")
        session = hook.get_conn()
        urls = [f"{hook.base_url}/stock/{sku}" for sku in skus]
        list(ThreadPoolExecutor(6).map(session.get, urls))

    together(products())"""
        },
        {},
    ),
    "tour: a mapped task group, on a schedule": (
        "all_at_once",
        {
            "import dag, task": "import dag, task, task_group",
            "@dag(": '@dag(schedule="@daily", ',
            "look_up.expand(sku=products())": """@task_group
    def product(sku):
        look_up(sku)

    product.expand(sku=products())""",
        },
        {},
    ),
    "protect: deferrable exports, counted by the pool": (
        "protect_the_api",
        {
            'export_day.expand(day=listed("days"))': f"""\
from airflow.providers.http.operators.http import HttpOperator
    HttpOperator.partial(
        task_id="export", http_conn_id="inventory_api", method="GET", deferrable=True,
        pool="{POOL}", pool_slots=2,
    ).expand(endpoint=listed("days").map(lambda day: f"/exports/{{day}}"))""",
        },
        {POOL: {"slots": 8, "include_deferred": True}},
    ),
    "stocktake: the recount comes last": (
        "stuck_stocktake",
        {
            "[look_up.expand(": "look_up.expand(",
            "products()), recount()]": "products()) >> recount()",
        },
        {},
    ),
    "protect: default_args and a classic operator": (
        "protect_the_api",
        {
            "@dag(": f'@dag(max_active_tasks=8, default_args={{"pool": "{POOL}"}}, ',
            'export_day.expand(day=listed("days"))': """\
from airflow.providers.http.operators.http import HttpOperator
    HttpOperator.partial(
        task_id="export", http_conn_id="inventory_api", method="GET", pool_slots=2
    ).expand(endpoint=listed("days").map(lambda day: f"/exports/{day}"))""",
        },
        {},
    ),
    "stocktake: the recount comes first": (
        "stuck_stocktake",
        {
            "[look_up.expand(": "recount() >> look_up.expand(",
            "products()), recount()]": "products())",
        },
        {},
    ),
    "name: another name, task by task": (
        "name_every_pool",
        {
            ', default_args={"pool": "compute_workers_light"}': "",
            "@task\n": '@task(pool="cpu_local_short")\n',
        },
        {"cpu_local_short": 2},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("exercise", "edits", "pools", "reason"), WRONG.values(), ids=WRONG)
def test_a_wrong_answer_is_not_yet(stack, exercise, edits, pools, reason):
    verdict = attempt(exercise, edits, pools)
    assert verdict.status == "not yet", verdict
    assert reason in verdict.message


@pytest.mark.slow
@pytest.mark.parametrize(("exercise", "edits", "pools"), ALSO_RIGHT.values(), ids=ALSO_RIGHT)
def test_a_different_right_answer_passes(stack, exercise, edits, pools):
    verdict = attempt(exercise, edits, pools)
    assert verdict.status == "passed", verdict


def test_a_new_comment_is_no_attempt_but_a_new_pool_size_is(stack):
    comment = {"@dag(": "# Hmm.\n@dag("}
    untouched = attempt("protect_the_api", comment, {POOL: 32}, notebooks.STARTER)
    assert (untouched.status, untouched.run) == ("not attempted", None)
    resized = attempt("protect_the_api", comment, {POOL: 8}, notebooks.STARTER)
    assert (resized.status, resized.run.peak_load) == ("not yet", 20)


def test_a_run_that_does_not_end_in_time_is_inconclusive(stack, monkeypatch):
    monkeypatch.setattr(check_context, "TIMEOUT_SECONDS", 0.2)
    assert attempt("all_at_once", {}, {}).status == "inconclusive"


def test_a_verdict_shows_the_learners_text_as_text():
    html = labkit.Verdict("x", "not yet", "pool `<script>`")._repr_html_()
    assert "<code>&lt;script&gt;</code>" in html
