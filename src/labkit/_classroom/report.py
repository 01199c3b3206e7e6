"""All that a learner sends to the board. A field that is not listed here cannot be sent."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

#: On each of the board's replies, so that a learner can tell the board from another server.
HEADER = "Class-Board-Format"
FORMAT = 1
MAX_BYTES = 64 * 1024
#: For each of the lists in a record. The whole course has about a quarter of this.
MAX_ENTRIES = 500

Name = Annotated[str, Field(pattern=r"^[\w/.-]*$", max_length=120)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]
Answer = (
    bool
    | Annotated[int, Field(gt=-(10**18), lt=10**18)]
    | Annotated[float, Field(gt=-1e18, lt=1e18)]
    | Annotated[str, Field(max_length=200)]
)


class _Model(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)


class Work(_Model):
    """On one exercise or drill."""

    attempts: Count = 0
    hints: Count = 0
    passed: bool = False

    def with_later(self, later: "Work") -> "Work":
        return Work(
            attempts=max(self.attempts, later.attempts),
            hints=max(self.hints, later.hints),
            passed=self.passed or later.passed,
        )


class Place(_Model):
    """A lab and perhaps one of its exercises, or a drill, or nothing yet."""

    lab: Name = ""
    exercise: Name = ""
    drill: Name = ""


class Record(_Model):
    """Apart from the drills, each key is `LAB/NAME`."""

    place: Place = Place()
    predictions: dict[Name, Answer] = Field(default={}, max_length=MAX_ENTRIES)
    quizzes: dict[Name, Answer] = Field(default={}, max_length=MAX_ENTRIES)
    exercises: dict[Name, Work] = Field(default={}, max_length=MAX_ENTRIES)
    drills: dict[Name, Work] = Field(default={}, max_length=MAX_ENTRIES)

    def with_later(self, later: "Record") -> "Record":
        """First answers and passes stay, even if the learner has deleted their progress."""

        def merged(old: dict[str, Work], new: dict[str, Work]) -> dict[str, Work]:
            return old | {key: old.get(key, Work()).with_later(new[key]) for key in new}

        return Record(
            place=later.place,
            predictions=later.predictions | self.predictions,
            quizzes=later.quizzes | self.quizzes,
            exercises=merged(self.exercises, later.exercises),
            drills=merged(self.drills, later.drills),
        )


class Report(_Model):
    format: Literal[1]
    name: str
    record: Record
    #: An age and not a time, because the learner's clock can differ from the board's.
    seconds_since_progress: Annotated[float, Field(ge=0, le=1e10)] | None = None

    @classmethod
    def of(cls, name: str, progress: dict[str, Any], now: datetime) -> Self:
        """From what `Progress.read` returns."""
        passed, attempts, hints, drills, latest = (
            progress[key] for key in ("passed", "attempts", "hints", "drills", "latest")
        )
        predictions, quizzes = (
            {key: each for key, each in progress[section].items() if "answer" in each}
            for section in ("predictions", "quizzes")
        )
        record = Record(
            place=Place(**{key: latest.get(key, "") for key in Place.model_fields}),
            predictions={key: each["answer"] for key, each in predictions.items()},
            quizzes={key: each["answer"] for key, each in quizzes.items()},
            exercises={
                key: Work(
                    attempts=attempts.get(key, 0), hints=hints.get(key, 0), passed=key in passed
                )
                for key in passed | attempts | hints
            },
            drills={
                key: Work(
                    attempts=each.get("attempts", 0),
                    hints=each.get("hints", 0),
                    passed="solved" in each,
                )
                for key, each in drills.items()
            },
        )
        times = [
            latest.get("since"),
            *passed.values(),
            *(each.get("at") for each in [*predictions.values(), *quizzes.values()]),
            *(each.get("solved") for each in drills.values()),
        ]
        ages = [(now - datetime.fromisoformat(each)).total_seconds() for each in times if each]
        age = max(0.0, min(ages)) if ages else None
        return cls(format=1, name=name, record=record, seconds_since_progress=age)
