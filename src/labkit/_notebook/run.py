"""`labkit.Run`: an experiment, as a notebook sees it."""

from labkit._arguments import checked
from labkit._control.experiment import Experiment
from labkit._notebook.run_results import RunResults
from labkit._polling import Deadline, Timeout

TIMEOUT_SECONDS = 300


@checked
class Run(RunResults):
    """Made by `lab.run`, `lab.trigger` and `lab.attach`. Its attributes are always current."""

    @property
    def url(self) -> str:
        """The page of the (first) DAG run in Airflow's UI."""
        return self._experiment.installation.page(self._experiment.keys[0])

    def settle(self, *, timeout: Timeout = TIMEOUT_SECONDS) -> None:
        """Hold the tasks' work, and wait until the scheduler has started all that it may."""
        self._experiment.resume()
        self._experiment.settle(Deadline(timeout))

    def step(self, *, timeout: Timeout = TIMEOUT_SECONDS) -> None:
        """Let the calls that are in flight finish, then settle again."""
        self._experiment.resume()
        self._experiment.step(Deadline(timeout))

    def wait(self, *, timeout: Timeout = TIMEOUT_SECONDS) -> None:
        """Let the run continue until it has finished, or until no more tasks can ever start."""
        self._experiment.resume()
        self._experiment.wait(Deadline(timeout))

    def stop(self) -> None:
        """Fail the run, and wait until its tasks have ended."""
        self._experiment.stop()

    def __repr__(self) -> str:
        dag_ids = dict.fromkeys(dag_id for dag_id, _ in self._experiment.keys)
        return f"<Run of {', '.join(dag_ids)}>"


def experiment_of(run: Run) -> Experiment:
    """A function, because every name on `Run` without an underscore is public."""
    return run._experiment  # noqa: SLF001
