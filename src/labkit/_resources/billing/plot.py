"""The billing API's answers of each kind, added up over time."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from labkit._plots import colours, style
from labkit._resources.calls import Call

_ANSWERS = {
    "answered": range(200, 300),
    "refused (429)": [429],
    "server error (5xx)": range(500, 600),
}


def title(calls: Sequence[Call]) -> str:
    refused = sum(call.status == 429 for call in calls)
    return (
        f"The billing API refused {refused:,} of {style.counted(len(calls), 'call')} with HTTP 429"
    )


def draw(axes: Axes, calls: Sequence[Call], *, began: float, now: float) -> None:
    for number, (label, statuses) in enumerate(_ANSWERS.items()):
        if times := sorted(call.start - began for call in calls if call.status in statuses):
            counts = [*range(len(times) + 1), len(times)]
            line = colours.series(number).line
            axes.step([0, *times, now - began], counts, where="post", label=label, **line)
    style.finish_counts(axes, "calls so far")
