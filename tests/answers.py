"""Reads each lab's answers.toml, and hands the answer in a row to that lab's check.

docs/writing-a-lab.md describes the format.
"""

import functools
import tomllib
from dataclasses import dataclass

import labkit
from labkit._course import incident_folder, lessons, manifest, notebooks
from labkit._course.exercise import DagExercise, Question, Repair, TextExercise
from support import ROOT

#: Every other key at the top of a table names an exercise.
LAB_KEYS = {"pools", "seconds", "sweep"}
VERDICT_KEYS = {"name", "verdict", "says", "never_says"}
ANSWER_KEYS = {
    DagExercise: {"start_from", "answer", "edits", "pools", "using"},
    TextExercise: {"start_from", "answer", "edits"},
    Question: {"answer"},
    Repair: {"variant", "faults", "edits", "files"},
}
#: In place of a pool's size.
DELETED = "deleted"


@dataclass(frozen=True)
class Row:
    lab: manifest.Entry
    exercise: str
    #: As written. tests/unit/test_answer_tables.py finds the mistakes in them.
    keys: dict

    def __str__(self):
        return f"{self.lab.number}-{self.exercise}-{self.keys.get('name')}"

    @property
    def kind(self):
        return type(lessons.exercises(self.lab)[self.exercise])

    def phrases(self, key):
        """`says` or `never_says`, which may be one phrase or a list."""
        value = self.keys.get(key, [])
        return [value] if isinstance(value, str) else value

    def pools(self):
        return table(self.lab).get("pools", {}) | self.keys.get("pools", {})

    def text(self):
        """The DAG's source, or the answer to a text exercise."""
        role = self.keys.get("start_from", notebooks.ANSWER)
        text = self.keys.get("answer") or _stored(self.lab, self.exercise, role)
        return _edited(text, self.keys.get("edits", []))

    def files(self):
        """The capstone's repaired platform, with the row's faults, edits and extra files."""
        _, faults = incident_folder.variants(ROOT)[self.keys["variant"]]
        files = incident_folder.platform(ROOT, [faults[n] for n in self.keys.get("faults", [])])
        for name, edits in self.keys.get("edits", {}).items():
            files[name] = _edited(files[name], edits)
        return files | self.keys.get("files", {})


@functools.cache
def table(lab):
    return tomllib.loads(lab.answers.read_text("utf-8")) if lab.answers.exists() else {}


def rows(lab):
    """In the order of the exercises, and then of the file."""
    return [Row(lab, name, keys) for name in lab.exercises for keys in table(lab).get(name, [])]


def check(session, row):
    """Do in `session` what a learner with that answer would do, and return the verdict."""
    exercise = lessons.exercises(row.lab)[row.exercise]
    if row.kind is Repair:
        _write(session.incident(row.keys["variant"]).folder, row.files())
        return session.check(row.exercise, force=True)
    _set_pools(session, row.pools())
    if row.kind is DagExercise:
        session.dag(exercise.dag_id, row.text(), using=row.keys.get("using"))
        return session.check(row.exercise)
    answer = row.keys["answer"] if row.kind is Question else row.text()
    return session.check(row.exercise, answer=answer)


def attempt(lab, exercise, **keys):
    """The verdict on an answer that is in no table, in a new session. `keys` are a row's."""
    return check(labkit.start(lab), Row(manifest.find(ROOT, lab), exercise, keys))


@functools.cache
def _stored(lab, name, role):
    exercise = lessons.exercises(lab)[name]
    if isinstance(exercise, TextExercise):
        return notebooks.assigned(lab, role, name)
    # An answer that only resizes a pool keeps the starter's DAG.
    cells = [cell for r in (notebooks.STARTER, role) for cell in notebooks.marked(lab, r, name)]
    return notebooks.dag_sources(cells)[exercise.dag_id]


def _edited(text, edits):
    for old, new in edits:
        assert old in text, f"An edit does not apply. There is no {old!r} in:\n{text}"
        text = text.replace(old, new)
    return text


def _set_pools(session, pools):
    for name, pool in pools.items():
        if pool == DELETED:
            # The session then remembers a size for it, as it does when a learner deletes one.
            session.pools.set(name, 1)
            session.pools.delete(name)
        else:
            session.pools.set(name, **(pool if isinstance(pool, dict) else {"slots": pool}))


def _write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        # As an editor on Windows saves it.
        (folder / name).write_text(text, "utf-8-sig", newline="\r\n")
