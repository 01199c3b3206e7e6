"""`load_rules(speed=…)` shortens every duration of a rule file, and nothing else."""

import pytest
import yaml

from labkit._control.rule_speed import sped_up


def at_speed_60(rule, **group):
    text = yaml.safe_dump({"groups": [{"name": "g", "rules": [rule], **group}]})
    return yaml.safe_load(sped_up(text, 60))["groups"][0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("rate(x[5m])", "rate(x[5000ms])"),
        ("rate(x[1w])", "rate(x[10080000ms])"),
        ("rate(x[1y])", "rate(x[525600000ms])"),
        ("rate(x[ 1h30m ])", "rate(x[ 90000ms ])"),
        ("rate(x[6ms])", "rate(x[1ms])"),
        ("max_over_time(x[1h:1m])", "max_over_time(x[60000ms:1000ms])"),
        ("x offset 1d - x OFFSET -1m", "x offset 1440000ms - x OFFSET -1000ms"),
        ("job:rate5m{a=\"[5m]\", b='\\' 1h'} > 5", None),
        ("job:rate:5m > 1e3 # it's over 5m", None),
    ],
)
def test_an_expression(expression, expected):
    assert at_speed_60({"expr": expression})["rules"] == [{"expr": expected or expression}]


def test_the_timers_of_a_rule_and_its_group_change_and_its_texts_do_not():
    texts = {"labels": {"for": "5m"}, "annotations": {"summary": "Full for: 5m, see x[5m]."}}
    rule = {"for": "2m", "keep_firing_for": "1m", **texts}
    assert at_speed_60(rule, interval="30s", limit=5) == {
        "name": "g",
        "interval": "500ms",
        "limit": 5,
        "rules": [{"for": "2000ms", "keep_firing_for": "1000ms", **texts}],
    }


def test_no_wait_stays_no_wait():
    assert at_speed_60({"for": "0s"})["rules"] == [{"for": "0s"}]


def test_a_duration_that_two_rules_share_is_divided_once():
    text = sped_up("groups: [{rules: [{for: &wait 1m}, {for: *wait}]}]", 60)
    assert yaml.safe_load(text)["groups"][0]["rules"] == [{"for": "1000ms"}] * 2


@pytest.mark.parametrize("text", ["", "groups: [", "groups: 5m", "- for: 5m"])
def test_what_is_not_a_rule_file_is_left_for_promtool(text):
    assert sped_up(text, 60) == text
