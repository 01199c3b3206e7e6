"""`labkit.Incident`: the capstone's page, and the folder that goes with it."""

from pathlib import Path

from labkit._course import deployment
from labkit._course.checking.check_context import CheckContext
from labkit._course.incident_folder import IncidentFolder
from labkit._course.verdict import RED, Panel


class Incident:
    """Made by `lab.incident`. It shows itself as the page."""

    def __init__(self, context: CheckContext, folder: IncidentFolder) -> None:
        self._context, self._folder = context, folder

    @property
    def folder(self) -> Path:
        """Where the files are, for you to edit."""
        return self._folder.path

    def files(self) -> dict[str, str]:
        """The text of each file, by its path in the folder, as it is saved now."""
        return self._folder.files()

    def deploy(self) -> None:
        """Stop every run, and put the folder's DAGs and pools into Airflow."""
        with self._context.working():
            deployment.deploy_platform(self._context, self.files())

    def solve(self) -> None:
        """Switch to a second folder, which holds one right answer. Yours stays as it is."""
        self._folder.switch_to_the_answer()

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self._folder.page}"

    def _repr_html_(self) -> str:
        return Panel(self._heading(), self._folder.page, RED).html

    def _heading(self) -> str:
        return f"You are paged. The files are in the folder {self.folder.name}."
