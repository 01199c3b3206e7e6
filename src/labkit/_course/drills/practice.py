"""`lab.drill` and `labctl drill`. Each call may come from another process, so state is on disk."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from labkit._arguments import checked
from labkit._control.context import Context
from labkit._control.live_output import is_being_stored
from labkit._control.stack_lock import StackLock
from labkit._course import workbook
from labkit._course.drills import catalogue, checking, choosing, folder, texts
from labkit._course.drills.stage import Stage
from labkit._course.drills.variant import Variant
from labkit._course.progress import Progress
from labkit._course.verdict import GREEN, ORANGE, Panel, Verdict
from labkit._errors import LabError
from labkit._stack.runtime import Report
from labkit._stack.stack import MAIN, Stack
from labkit._stack.workspace import StateFile

MAX_SEED = 999_999
#: For the nights before the page, which nobody watches.
_QUICK_CALL_SECONDS = 0.2
_START = "Start one with `./labctl drill start`."
#: It does not name the drill, because another notebook's error shows it.
_OWNER = "a drill"


@dataclass(frozen=True, repr=False)
class Debrief:
    markdown: str

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown


@checked
class Drills:
    """Short incidents with only a symptom. The next `labkit.start` ends one, as `stop` does."""

    def __init__(self, stack: Stack, report: Report = print) -> None:
        self._stack, self._root, self._report = stack, stack.workspace.root, report
        self._state = StateFile(stack.folder / "drill.json")

    def table(self) -> pd.DataFrame:
        """Each drill's level and symptom, whether you have its labs, and your time to solve it."""
        rows = [
            (each.drill.name, each.drill.level, each.drill.title, each.ready, each.seconds)
            for each in choosing.standings(self._root)
        ]
        columns = ["name", "level", "title", "ready", "seconds"]
        return pd.DataFrame(rows, columns=columns).set_index("name")

    @property
    def folder(self) -> Path:
        """The files of the latest drill, for you to edit."""
        return folder.path(self._stack, self._latest()["name"])

    def start(self, name: str | None = None, *, seed: int | None = None) -> Panel:
        """Clear Airflow, break it, and return the page. With no name, it chooses a drill."""
        if seed is not None and not 0 <= seed <= MAX_SEED:
            raise LabError(f"A seed is a whole number from 0 to {MAX_SEED:,}.")
        if name is None:
            drill = choosing.choose(choosing.standings(self._root), Random())
        else:
            drill = catalogue.find(self._root, name)
        variant = Variant(drill, Random().randrange(1, 10_000) if seed is None else int(seed))
        files, context = variant.files(drill.faults), Context(self._stack, _OWNER)
        context.reset(live=True)
        with context.working() as clients:
            # First, so that `stop` can undo a start that was killed.
            self._state.update(
                name=drill.name,
                seed=variant.seed,
                token=self._token(),
                after_call=context.calls_before,
                **dict.fromkeys(("paged_at", "solved_at", "stopped_at")),
            )
            if kept := folder.hand_out(self._stack, drill.name, files):
                self._report(f"Your earlier files are kept in {kept.relative_to(self._root)}")
            stage = Stage(context, variant, 0, context.calls_before)
            _cause_the_incident(stage, files)
            self._state.update(
                nights=stage.nights,
                calls_since=stage.now(),
                deployed=folder.read(folder.path(self._stack, drill.name)),
                checks=0,
                hints=0,
                hints_used=0,
                paged_at=time.time(),
            )
            self._record(lambda progress: progress.add_drill_start(drill.name))
            return texts.page(variant, self.folder, clients.airflow)

    def deploy(self) -> Panel:
        """Ship the folder: its DAG files, its pools and its settings. No run is stopped."""
        with self._staged() as stage:
            files = folder.read(self.folder)
            changed = stage.deploy(files)
            self._state.update(deployed=files)
            broken = stage.lab.sql("SELECT filename FROM import_error ORDER BY 1").filename
        lines = [f"Restarted: {', '.join(changed)}."] if changed else []
        lines += [f"Airflow reports an import error in `dags/{name}`." for name in broken]
        lines.append("A deployment does not clear any task.")
        return Panel("Deployed.", "\n".join(lines), ORANGE if len(broken) else GREEN)

    def check(self) -> Verdict:
        """Judge what has happened, then run the next night and judge that too."""
        with self._staged() as stage:
            state, name = self._state.read(), stage.variant.drill.name
            files, deployed = folder.read(self.folder), state["deployed"]
            if edited := sorted(n for n in {*files, *deployed} if files.get(n) != deployed.get(n)):
                message = (
                    f"These files have changed since the last deployment: {', '.join(edited)}. "
                    "Nothing was checked. Run `./labctl drill deploy` first."
                )
                return Verdict(name, "not attempted", message)
            if stage.nights >= checking.MAX_NIGHTS:
                raise LabError(f"A drill has at most {checking.MAX_NIGHTS} nights. {_START}")
            asked_at, failure = time.time(), None
            try:
                checking.incident(stage, state["calls_since"], self._report)
                try:
                    checking.next_night(
                        stage, files, self._report, lambda: self._state.update(nights=stage.nights)
                    )
                finally:
                    # That night's load was caused by the check, and is judged only once.
                    self._state.update(calls_since=stage.now())
            except checking.Failed as error:
                failure = str(error)
        return self._conclude(name, failure, asked_at)

    def hint(self) -> Panel:
        """Show one more hint each time. It counts only until you solve or stop the drill."""
        state = self._latest()
        variant = self._variant(state)
        hints = variant.drill.hints
        shown = min(state["hints"] + 1, len(hints))
        self._state.update(hints=shown)
        if not (state["solved_at"] or state["stopped_at"]):
            self._state.update(hints_used=shown)
            self._record(lambda progress: progress.add_drill_hints(state["name"], shown))
        more = "Ask again for the next one." if shown < len(hints) else "There are no more."
        lines = [f"{n}. {variant.fill(hint)}" for n, hint in enumerate(hints[:shown], 1)]
        return Panel(f"Hint {shown} of {len(hints)}. {more}", "\n".join(lines))

    def debrief(self) -> Debrief:
        """Your time, the diagnosis, the fix and how to prevent it. It gives away the answer."""
        state = self._latest()
        ended = state["solved_at"] or state["stopped_at"] or time.time()
        return Debrief(
            texts.debrief(
                self._variant(state),
                seconds=ended - state["paged_at"],
                solved=bool(state["solved_at"]),
                checks=state["checks"],
                hints=state["hints_used"],
            )
        )

    def stop(self) -> Panel:
        """Empty Airflow and restore the services. Your files are kept."""
        if not self._is_running():
            return Panel("No drill is running.", "Nothing was changed.")
        Context(self._stack, "`labctl drill stop`").reset()
        self._state.update(stopped_at=time.time())
        return Panel("The drill has ended.", "Airflow is empty. Your files are kept.")

    def _conclude(self, name: str, failure: str | None, asked_at: float) -> Verdict:
        state = self._state.read()
        solved_at = state["solved_at"] or (None if failure else asked_at)
        seconds = None if solved_at is None else round(solved_at - state["paged_at"])
        if not state["solved_at"]:
            self._state.update(checks=state["checks"] + 1, solved_at=solved_at)
            self._record(lambda progress: progress.add_drill_attempt(name, seconds))
        if failure:
            return Verdict(name, "not yet", failure)
        return Verdict(
            name,
            "passed",
            "The service is restored, no work was lost or done twice, the limit held, and the "
            "next night succeeded.\nRead `./labctl drill debrief`, then run `./labctl drill stop`.",
        )

    @contextlib.contextmanager
    def _staged(self) -> Iterator[Stage]:
        context = Context(self._stack, _OWNER)
        with context.working():
            state = self._latest()
            if not self._is_running():
                raise LabError(
                    f"The drill {state['name']} has ended: it was stopped, or a set-up cell or "
                    f"`./labctl up` has reset Airflow. {_START}"
                )
            yield Stage(context, self._variant(state), state["nights"], state["after_call"])

    def _latest(self) -> dict[str, Any]:
        state = self._state.read()
        if not state.get("paged_at"):
            problem = "The last drill did not finish starting" if state else "There is no drill"
            raise LabError(f"{problem}. {_START}")
        return state

    def _variant(self, state: dict[str, Any]) -> Variant:
        return Variant(catalogue.find(self._root, state["name"]), state["seed"])

    def _token(self) -> str | None:
        return StackLock(self._stack, _OWNER).token()

    def _is_running(self) -> bool:
        token = self._state.read().get("token")
        return token is not None and token == self._token()

    def _record(self, change: Callable[[Progress], None]) -> None:
        if self._stack.name == MAIN and not is_being_stored():
            try:
                change(workbook.progress(self._root))
            except (LabError, OSError) as error:
                self._report(f"This was not recorded in your progress. {error}")


def _cause_the_incident(stage: Stage, files: dict[str, str]) -> None:
    drill = stage.variant.drill
    stage.set_call_seconds(_QUICK_CALL_SECONDS)
    if drill.healthy_nights:
        stage.nights = drill.healthy_nights
        stage.begin_night(stage.variant.files([]), first=True)
        stage.settle()
    stage.nights += drill.nights
    stage.begin_night(files, first=not drill.healthy_nights)
    stage.call("during_night")
    stage.call("before_page")
    stage.require(lambda seen: drill.script.has_symptom(seen, stage.variant))
    stage.set_call_seconds()
