"""What each colour means. The meaning is the same in every picture.

A task's state has the hue that Airflow's UI gives it. Nothing else may look like a state.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Look:
    colour: str
    #: Matplotlib's pattern for an area. A line of this look is dotted instead.
    hatch: str | None = None
    #: The colour of that pattern.
    ink: str = "white"

    @property
    def area(self) -> dict[str, Any]:
        # White needs an outline, or it could not be told from no reading at all.
        outlined = self.colour == "white"
        return {
            "facecolor": self.colour,
            "hatch": self.hatch,
            "edgecolor": "black" if outlined else self.ink,
            "linewidth": 0.5 if outlined else 0,
        }

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.colour, "linewidth": 2, "linestyle": ":" if self.hatch else "-"}


STATES = {
    # The UI has almost the same grey for these two.
    "scheduled": Look("#bdbdc4"),
    "queued": Look("#57534d", hatch="////"),
    "running": Look("#0092b8"),
    "success": Look("#007a2e"),
    "failed": Look("#e7000b"),
    "deferred": Look("#9810fa"),
    # Paler than in the UI, where this blue is close to the cyan of running.
    "up_for_reschedule": Look("#a5daff"),
    "up_for_retry": Look("#f0b100"),
    "upstream_failed": Look("#e17100"),
    "skipped": Look("#e60076"),
    "restarting": Look("#7f22fe"),
    "awaiting_input": Look("#d9421b"),
    "removed": Look("#45556c"),
}

#: Work that has reached a resource and waits there. Airflow shows its task as running.
WAITING_IN_A_RESOURCE = Look("#7a4419")

#: For whatever the legend names: a DAG's load, a reading, a kind of answer.
_SERIES = ("#34409a", "#b3bb4f", "#9a96f0")

#: An alert or a health check: inactive, pending and firing.
QUIET, WARNING, ALARM = Look("white"), Look("white", hatch="...."), Look("black")


def series(number: int) -> Look:
    """The colours repeat with dots, and then with crosses."""
    turn, position = divmod(number, len(_SERIES))
    return Look(_SERIES[position], hatch=(None, "..", "xx")[turn % 3])
