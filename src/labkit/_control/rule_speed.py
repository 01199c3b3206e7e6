"""Shortens the durations in a file of Prometheus rules, so that a lab need not wait for them."""

import re
from collections.abc import Iterator

import yaml

_DAY = 86_400_000
_MILLISECONDS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000}
_MILLISECONDS |= {"d": _DAY, "w": 7 * _DAY, "y": 365 * _DAY}
_PART = re.compile(r"(\d+)(ms|[smhdwy])")
#: A string, a comment or a name is matched whole, so that no duration is found inside it.
_TOKEN = re.compile(
    r"""
    "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `[^`]*` | \#.* | [a-zA-Z_][\w:]*
    | (?P<duration> (?:\d+(?:ms|[smhdwy]))+ \b )
    """,
    re.VERBOSE,
)
_GROUP_FIELDS = ("interval", "query_offset")
_RULE_FIELDS = ("expr", "for", "keep_firing_for")


def sped_up(text: str, speed: float) -> str:
    """The rule file with each duration divided by `speed`. Labels and annotations stay the same."""

    def shortened(found: re.Match[str]) -> str:
        parts = _PART.findall(found["duration"] or "")
        total = sum(int(number) * _MILLISECONDS[unit] for number, unit in parts)
        return f"{max(round(total / speed), 1)}ms" if total else found[0]

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError:
        # promtool will say what is wrong with it.
        return text
    groups = list(_items(root, "groups"))
    nodes = [node for group in groups for node in _fields(group, *_GROUP_FIELDS)]
    rules = [rule for group in groups for rule in _items(group, "rules")]
    nodes += [node for rule in rules for node in _fields(rule, *_RULE_FIELDS)]
    # A set, since an alias is the same node as its anchor.
    for node in set(nodes):
        if isinstance(node, yaml.ScalarNode):
            node.value = _TOKEN.sub(shortened, node.value)
    return str(yaml.serialize(root)) if root and nodes else text


def _fields(node: yaml.Node | None, *names: str) -> Iterator[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        yield from (value for key, value in node.value if key.value in names)


def _items(node: yaml.Node | None, name: str) -> Iterator[yaml.Node]:
    for field in _fields(node, name):
        if isinstance(field, yaml.SequenceNode):
            yield from field.value
