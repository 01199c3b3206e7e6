"""Carries out the rows of a drill's answers.toml, with the tools that a learner has."""

import tomllib

import labkit
from labkit._course import learner_files
from labkit._course.drills import catalogue
from labkit._course.drills.variant import Variant
from support import ROOT, eventually

DRILLS = catalogue.drills(ROOT)


def table(drill):
    return tomllib.loads((drill.folder / "answers.toml").read_text())


def files(variant, answer):
    faults = [name for name in variant.drill.faults if name not in answer.get("fixes", ())]
    texts = variant.files(faults)
    for edit in answer.get("edits", ()):
        variant.edit(texts, *edit)
    return texts


class Learner:
    def __init__(self, drill, seed):
        self.variant, self.lab = Variant(drill, seed), labkit.connect()
        self.drill = self.lab.drill

    def start(self):
        return self.drill.start(self.variant.drill.name, seed=self.variant.seed)

    def give(self, answer):
        learner_files.write(self.drill.folder, files(self.variant, answer))
        assert "import error" not in repr(self.drill.deploy())
        for step in answer.get("steps", ()):
            verb, *arguments = self.variant.fill(step).split()
            getattr(self, verb.replace("-", "_"))(*arguments)

    def runs(self, dag_id="~"):
        return self.send("GET", f"/dags/{dag_id}/dagRuns").json()["dag_runs"]

    def send(self, method, path, **body):
        return self.lab.rest(method, path, json=body or None).raise_for_status()

    def clear(self, dag_id, task_id=None, only_failed=False, **options):
        tasks = {"task_ids": [task_id]} if task_id else {}
        path = f"/dags/{dag_id}/clearTaskInstances"
        self.send("POST", path, dry_run=False, only_failed=only_failed, **tasks, **options)

    def clear_from(self, dag_id, task_id):
        self.clear(dag_id, task_id, include_downstream=True)

    def clear_failed(self):
        for feed in self.variant.feeds:
            self.clear(feed, only_failed=True)

    def mark(self, dag_id, task_id, state="success"):
        for run in self.runs(dag_id):
            self.send("PATCH", f"{_path(run)}/taskInstances/{task_id}", new_state=state)

    def see(self, dag_id, task_id, state):
        """A person is slower than the scheduler, which would otherwise overwrite the next step."""
        query = "SELECT state FROM task_instance WHERE (dag_id, task_id) = (%s, %s)"
        eventually(lambda: set(self.lab.sql(query, [dag_id, task_id]).state) == {state})

    def mark_runs(self):
        for run in self.runs():
            self.send("PATCH", _path(run), state="success")

    def fail_running(self, dag_id):
        for run in self.runs(dag_id):
            if run["state"] == "running":
                self.send("PATCH", _path(run), state="failed")

    def pause(self, dag_id):
        self.send("PATCH", f"/dags/{dag_id}", is_paused=True)

    def unpause(self, dag_id):
        self.send("PATCH", f"/dags/{dag_id}", is_paused=False)

    def backfill(self, dag_id):
        """Deletes the DAG's runs first."""
        for run in self.runs(dag_id):
            self.send("DELETE", _path(run))
            day = run["logical_date"]
            self.send("POST", "/backfills", dag_id=dag_id, from_date=day, to_date=day)


def _path(run):
    return f"/dags/{run['dag_id']}/dagRuns/{run['dag_run_id']}"
