"""One drill with one seed: its names, its sizes, its dates and its files."""

import difflib
import json
import re
from collections.abc import Collection, Mapping
from datetime import date, timedelta
from pathlib import Path
from random import Random

from labkit._course.drills.catalogue import PLATFORM, Drill

TEAMS = ("audit", "finance", "fraud", "loyalty", "marketing", "planning", "support", "tax")
FEEDS = 4
#: LIMIT is the API's capacity. The others are drawn again for each feed.
_VALUES = {"LIMIT": (3, 4), "PRODUCTS": (2, 3), "MINUTES": (20, 30, 45), "HOURS": (8, 10, 12)}
_PLACEHOLDER = re.compile(r"__([A-Z_]+?)__")


class Variant:
    def __init__(self, drill: Drill, seed: int) -> None:
        self.drill, self.seed = drill, seed
        random = Random(f"{drill.name} {seed}")
        choices = {**_VALUES, **drill.values}
        #: The first is never at fault, so that the others can wait for it.
        self.feeds = [f"feed_{team}" for team in random.sample(TEAMS, FEEDS)]
        self.first, self.culprit, self.second = self.feeds[:3]
        self.others = [feed for feed in self.feeds if feed != self.culprit]
        self.limit = int(random.choice(choices["LIMIT"]))
        # In the past, so that nothing waits for a clock, and within the table `payments`.
        self._first_day = date(2026, 3, 1) + timedelta(days=random.randrange(90))
        shared = {
            "FIRST": self.first,
            "CULPRIT": self.culprit,
            "SECOND": self.second,
            "FOLLOWERS": json.dumps(sorted(self.feeds[1:])),
            "LIMIT": self.limit,
            "DAY": self._first_day,
        }
        self._values: dict[str, Mapping[str, object]] = {
            feed: {name: random.choice(each) for name, each in choices.items()}
            | shared
            | {"FEED": feed, "FOLLOWER": feed, "TEAM": feed.removeprefix("feed_")}
            for feed in self.feeds
        }

    def days(self, nights: int) -> list[date]:
        """The logical dates of the first nights."""
        return [self._first_day + timedelta(days=n) for n in range(nights)]

    def team(self, feed: str) -> str:
        return self.fill("__TEAM__", feed)

    def requests(self, feed: str, day: date) -> list[str]:
        numbers = range(1, int(self.fill("__PRODUCTS__", feed)) + 1)
        return [self.drill.request.format(feed=feed, day=day, number=n) for n in numbers]

    def fill(self, text: str, feed: str | None = None) -> str:
        """Replace the placeholders, with the values of that feed or else of the culprit."""
        values = self._values[feed or self.culprit]
        return _PLACEHOLDER.sub(lambda found: str(values[found[1]]), text)

    def files(self, faults: Collection[str]) -> dict[str, str]:
        """The learner's folder, with these faults in it."""
        files = self._layer(self.drill.root / PLATFORM) | self._layer(self.drill.folder / "files")
        for name in faults:
            for path, right, wrong in self.drill.faults[name].edits:
                self.edit(files, path, right, wrong)
        return files

    def edit(self, files: dict[str, str], path: str, old: str, new: str) -> None:
        path = self.fill(path)
        feed = next((each for each in self.feeds if each == Path(path).stem), None)
        old, new = self.fill(old, feed), self.fill(new, feed)
        assert files[path].count(old) == 1, f"{path} of {self.drill.name} must have one {old!r}"
        files[path] = files[path].replace(old, new)

    def correction(self, fault: str) -> str:
        """The change that removes the fault, as a diff."""
        wrong, right, lines = self.files([fault]), self.files([]), []
        for path in sorted(path for path in right if wrong[path] != right[path]):
            texts = (wrong[path].splitlines(), right[path].splitlines())
            changes = list(difflib.unified_diff(*texts, n=1))[3:]
            lines += [path, *("…" if line.startswith("@@") else line for line in changes)]
        return "\n".join(lines)

    def _layer(self, folder: Path) -> dict[str, str]:
        files = {}
        copies: dict[str, list[str]] = {"__FEED__": self.feeds, "__FOLLOWER__": self.feeds[1:]}
        # A file for fewer feeds comes later, and replaces the general one.
        for path in sorted(folder.rglob("*.*"), key=lambda path: path.stem != "__FEED__"):
            if path.suffix in (".py", ".sql", ".json", ".toml", ".md"):
                for feed in copies.get(path.stem, [self.first]):
                    name = self.fill(path.relative_to(folder).as_posix(), feed)
                    files[name] = self.fill(path.read_text("utf-8"), feed)
        return files
