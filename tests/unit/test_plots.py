"""What the pictures are made from, against its definition."""

import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from labkit._evidence import task_bars, timeline
from labkit._plots import colours, rows, style
from records import call, one_try, query, record, stint

moments = st.integers(0, 8)


@given(st.lists(st.tuples(moments, moments, st.integers(0, 4))), st.lists(moments))
def test_the_amount_in_use_is_the_sum_of_the_spans_that_cover_the_moment(spans, asked):
    expected = [sum(amount for start, end, amount in spans if start <= at < end) for at in asked]
    assert style.in_use(spans, asked) == expected


def pixels(axes, count):
    axes.set(xlim=(0, 8.31), ylim=(count - 0.4, -0.6))
    axes.set_axis_off()
    canvas = FigureCanvasAgg(axes.figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


looks = st.sampled_from([colours.STATES[state] for state in ("scheduled", "queued", "running")])


@settings(max_examples=25)
@given(st.lists(st.lists(st.tuples(looks, moments, moments), max_size=6), min_size=1, max_size=3))
def test_bars_look_as_if_each_was_drawn_by_itself(bars):
    together, apart = (Figure(figsize=(2, 1)).subplots() for _ in range(2))
    rows.draw_bars(together, bars, height=0.8)
    for position, row in enumerate(bars):
        for look, start, end in row:
            apart.barh(position, end - start, 0.8, start, **look.area)
    assert np.array_equal(pixels(together, len(bars)), pixels(apart, len(bars)))


@pytest.mark.parametrize(
    ("tries", "labels"),
    [
        ([one_try(), one_try(task_id="b", map_index=0)], ["task", "b [0]"]),
        ([one_try(map_index=n) for n in range(11)] + [one_try(task_id="b")], ["task × 11", "b"]),
        ([one_try(run_id=run) for run in "zaz"], ["run 1: task", "run 2: task", "run 1: task"]),
        (
            [one_try(), one_try(dag_id="other"), one_try(run_id="next")],
            ["run 1: dag.task", "other.task", "run 2: dag.task"],
        ),
        ([query(), query(dag_id=None, run_id=None, task_id=None)], ["dag.task", "outside Airflow"]),
    ],
)
def test_a_label_has_only_what_tells_its_row_from_the_others(tries, labels):
    axes = Figure().subplots()
    rows.label_rows(axes, tries)
    assert [label.get_text() for label in axes.get_yticklabels()] == labels


@pytest.mark.parametrize(("named", "order"), [(None, "bca"), (["c", "a", "c"], "ca")])
def test_rows_are_in_the_order_that_the_tasks_were_named_or_began(named, order):
    tries = [one_try(task_id=name, scheduled=at) for name, at in {"a": 3, "b": 1, "c": 2}.items()]
    assert [row[0].task_id for row in task_bars.rows_of(record(tries=tries), named)] == list(order)


def drawn(monkeypatch, run):
    figures = []
    monkeypatch.setattr(plt, "show", lambda: figures.append(plt.gcf()))
    timeline.show(run, limit=None, title=None, task_ids=None)
    return figures[0].axes[0]


def test_each_sensors_row_has_its_own_pokes(monkeypatch):
    tries = [one_try(map_index=0), one_try(map_index=0, try_number=2), one_try(map_index=1)]
    pokes = [call("/supplier/a", map_index=0, try_number=n) for n in (1, 1, 2)]
    axes = drawn(monkeypatch, record(tries=tries, calls=pokes))
    assert [t.get_text() for t in axes.texts] == ["2 tries, 3 pokes: success", "1 try: success"]


def test_more_instances_of_a_task_need_no_more_artists(monkeypatch):
    few, many = (
        drawn(monkeypatch, record(tries=[one_try(map_index=n) for n in range(count)]))
        for count in (20, 200)
    )
    assert len(few.get_children()) == len(many.get_children())


def test_matplotlib_is_not_imported_until_a_plot_is_drawn():
    code = "import sys; from labkit import Lab, Run; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_only_the_time_from_a_start_to_the_first_call_of_that_try_is_marked():
    tries = [one_try(map_index=n, start=1) for n in range(3)]
    tries.append(one_try(map_index=0, try_number=2, start=11, end=20))
    calls = [call(map_index=0, start=at, end=at + 1) for at in (6, 4)]
    calls += [call(map_index=0, try_number=2, wave=12), call(map_index=2, wave=5)]
    run = record(tries=tries, calls=calls, stints=[stint("deferred", map_index=2)])
    marked = timeline.before_first_calls(run, task_bars.rows_of(run, None))
    assert marked == [[(1, 4), (11, 12)], [], []]


def held_for(seconds, released="settled"):
    held = call(start=4, end=4 + seconds, released=released)
    return record(tries=[one_try(end=5 + seconds)], calls=[held], read_at=6 + seconds)


@pytest.mark.parametrize(
    ("run", "pauses"),
    [
        (held_for(300), [(4, 304)]),
        (held_for(5), []),
        (held_for(300, released="live"), []),
        (record(tries=[one_try(end=300)], calls=[call()], read_at=301), []),
    ],
)
def test_a_pause_is_a_long_time_in_which_the_gate_held_a_call(run, pauses):
    assert timeline.long_pauses(run) == pauses


def test_a_long_pause_is_named_and_leaves_most_of_the_axis_to_the_run(monkeypatch):
    short, long = (drawn(monkeypatch, held_for(seconds)).figure for seconds in (2, 300))
    below = long.axes[1]
    (left, _), (right, _) = below.transData.transform([(4, 0), (304, 0)])
    assert 0 < right - left < below.bbox.width / 5
    assert "held the calls for 300 s" in below.get_xlabel()
    assert "held" not in short.axes[1].get_xlabel()
    assert list(long.get_size_inches()) == list(short.get_size_inches())
