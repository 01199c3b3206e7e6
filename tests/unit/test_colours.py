"""The pictures agree with Airflow's UI, and a colour means the same in all of them."""

import math
from collections import defaultdict
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D

from labkit._evidence import timeline
from labkit._evidence.record import Record, Stint, Try
from labkit._plots import comparison, over_time
from labkit._resources.calls import Call
from labkit._resources.databases.connections import Connection
from labkit._resources.warehouse.history import Bill, Query, WarehouseHistory

# The lightness, chroma and hue (OKLCH) of each state in Airflow 3.3's UI, from its theme.ts.
UI = {
    "scheduled": (0.442, 0.017, 286),
    "queued": (0.444, 0.011, 74),
    "running": (0.609, 0.126, 222),
    "success": (0.470, 0.200, 149),
    "failed": (0.577, 0.245, 27),
    "deferred": (0.558, 0.288, 302),
    "up_for_reschedule": (0.588, 0.158, 242),
    "up_for_retry": (0.681, 0.162, 76),
    "upstream_failed": (0.666, 0.179, 58),
    "skipped": (0.592, 0.249, 1),
    "restarting": (0.541, 0.281, 293),
    "awaiting_input": (0.590, 0.198, 36),
    "removed": (0.446, 0.043, 257),
}
GREY = 0.06
#: The other names that the legends have for a state.
STATE_OF = {
    "waiting (scheduled)": "scheduled",
    "waiting in Airflow": "scheduled",
    "scheduled_slots": "scheduled",
    "ran and failed": "failed",
    "queued until it timed out": "failed",
}
IN_A_RESOURCE = {"waiting in PgBouncer", "in the warehouse's queue", "in the queue"}


def oklch(colour):
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in to_rgb(colour)]
    cones = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]]
    axes = [[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
    lightness, a, b = np.dot(axes, np.cbrt(np.dot(cones, linear)))
    return lightness, math.hypot(a, b), math.degrees(math.atan2(b, a)) % 360


def distance(*two):
    points = [(v, c * math.cos(math.radians(h)), c * math.sin(math.radians(h))) for v, c, h in two]
    return math.dist(*points)


def who(task_id, dag_id="shop"):
    return dag_id, "run", task_id, -1, 1


def call(task_id, path, status, start, dag_id="shop"):
    return Call(*who(task_id, dag_id), "GET", path, status, 1, start, start + 2, "settled")


def records():
    """One for each kind of timeline."""
    bill = Bill(1, 1, 1, 1, 40, [(1, 0, 50)])
    tasks = Record(
        began=0,
        read_at=10,
        run_states=("failed",),
        tries=(
            Try(*who("good"), "success", "pool", 1, 0, 2, 3, 9),
            Try(*who("bad"), "failed", "pool", 1, 0, 4, 5, 8),
            Try(*who("sensor"), "success", "pool", 1, 0, 1, 2, 9),
        ),
        stints=(
            Stint(*who("sensor"), "running", 1, 2),
            Stint(*who("sensor"), "deferred", 2, 5),
            Stint(*who("sensor"), "up_for_reschedule", 5, 8),
            Stint(*who("sensor"), "running", 8, 9),
        ),
        calls=(),
        warehouse=WarehouseHistory((), bill, 40, 8),
        connections=(),
        charges=(),
        arrivals={"file": 7},
        resizes=(),
        lost_a_try=False,
    )
    lookups = [call("good", "/stock/wok", 200, 3 + n / 4, f"dag_{n}") for n in range(6)]
    yield replace(tasks, calls=lookups)
    for path, statuses in {
        "/billing/x": (200, 429, 503),
        "/supplier/file": (404, 503, 200),
    }.items():
        calls = [call("sensor", path, each, 1.5 + 3.5 * n) for n, each in enumerate(statuses)]
        yield replace(tasks, calls=calls)
    states = {"good": "running", "bad": "waiting"}
    held = [Connection(*who(task), "orders", s, 1, 5, 8, "settled") for task, s in states.items()]
    yield replace(tasks, connections=held)
    queries = [
        Query(*who(kind), "", kind, 1, "success", 1, 0, 10, 20, 40)
        for kind in ("heavy", "light", "ddl")
    ]
    queries.append(Query(*who("late"), "", "light", 0, "timed out", None, 0, 5, None, 35))
    yield replace(tasks, warehouse=WarehouseHistory(queries, bill, 40, 8))


def draw_everything():
    for record in records():
        timeline.show(record, limit=4, title=None, task_ids=None)
    counts = ["running", "queued", "scheduled_slots", *"abcde"]
    lines = pd.DataFrame({name: [n, n + 1, n] for n, name in enumerate(counts)})
    over_time.show(lines, title="", panels={"all": counts}, limits={"all": 4}, marks={})
    words = ["inactive", "pending", "firing", "healthy", "unhealthy", "absent", "loaded", "try 2"]
    for band in np.array_split([*UI, *words], 7):
        over_time.show(pd.DataFrame({"band": band}), title="", panels=None, limits={}, marks={})
    table = pd.DataFrame({"bill": [3, 1, 2]})
    comparison.show(table, title="", limits={"bill": 2}, measured=table[:1])


@pytest.fixture(scope="module")
def key():
    """The colours that each label has in the legends, each with whether it is patterned."""
    found = defaultdict(set)

    def read_legends():
        figure = plt.gcf()
        legends = [*figure.legends, *(axes.get_legend() for axes in figure.axes)]
        for legend in filter(None, legends):
            for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True):
                found[STATE_OF.get(text.get_text(), text.get_text())].add(look_of(handle))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plt, "show", read_legends)
        draw_everything()
    return found


def look_of(handle):
    if not isinstance(handle, Line2D):
        return to_hex(handle.get_facecolor()), bool(handle.get_hatch())
    if handle.get_linestyle() != "None":
        return to_hex(handle.get_color()), handle.get_linestyle() != "-"
    ring = handle.get_markerfacecolor() == "none"
    return to_hex(handle.get_markeredgecolor() if ring else handle.get_markerfacecolor()), False


@pytest.mark.parametrize("state", UI)
def test_a_state_has_one_colour_with_the_hue_that_the_ui_gives_it(key, state):
    [(colour, _)] = key[state]
    _, chroma, hue = oklch(colour)
    hues = {name: each[2] for name, each in UI.items() if each[1] > GREY}
    nearest = min(hues, key=lambda name: abs((hues[name] - hue + 180) % 360 - 180))
    assert nearest == state if state in hues else chroma < GREY


def test_scheduled_and_queued_differ_in_shade_and_in_hatching(key):
    [(light, plain)], [(dark, hatched)] = key["scheduled"], key["queued"]
    assert oklch(light)[0] - oklch(dark)[0] > 0.3
    assert (plain, hatched) == (False, True)


def test_nothing_else_looks_like_a_state_here_or_in_the_ui(key):
    states = [*UI.values(), *(oklch(colour) for state in UI for colour, _ in key[state])]
    others = {(label, colour) for label in key.keys() - UI for colour, _ in key[label]}
    assert {"answered", "firing", "poke: found", "heavy, running", "live run"} <= key.keys()
    close = {each for each in others if any(distance(oklch(each[1]), s) < 0.08 for s in states)}
    assert close == set()


def test_waiting_inside_a_resource_has_a_colour_of_its_own(key):
    [look] = set.union(*(key[label] for label in IN_A_RESOURCE))
    assert {label for label in key if look in key[label]} == IN_A_RESOURCE


@pytest.mark.parametrize("labels", [[f"dag_{n}" for n in range(6)], "abcde"])
def test_the_series_of_one_panel_can_be_told_apart(key, labels):
    assert len(set.union(*(key[label] for label in labels))) == len(labels)
