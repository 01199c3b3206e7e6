"""`lab.git`: a Git repository inside the stack, from which a DAG bundle can read."""

from collections.abc import Mapping

from labkit._arguments import checked
from labkit._control import commands, stack_files
from labkit._control.context import Context

FOLDER = f"{stack_files.LAB_DATA}/repository"
# The local runtime would otherwise use the learner's own settings, such as signing and hooks.
_COMMIT = f"""export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 && cd {FOLDER} \
    && (test -d .git || git init --quiet --initial-branch=main) && git add --all \
    && git -c user.name=Copperpot -c user.email=data@copperpot.example \
        commit --quiet --allow-empty --message "$0" && git rev-parse HEAD"""


@checked
class GitRepository:
    def __init__(self, context: Context) -> None:
        self._context = context

    @property
    def url(self) -> str:
        """For a bundle's `repo_url`. The repository exists after the first commit."""
        with self._context.working(only_reads=True) as clients:
            return stack_files.absolute(clients.stack, FOLDER)

    def commit(self, files: Mapping[str, str], message: str) -> str:
        """Save each text under its path, and commit to `main`. Returns the commit's hash."""
        stack_files.require_plain(files)
        with self._context.working() as clients:
            stack_files.write_many(clients.stack, FOLDER, files)
            command = ["sh", "-c", _COMMIT, message]
            return commands.run(clients.stack, stack_files.HOST, command, name="git commit")
