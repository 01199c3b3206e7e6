"""The `%%dag` cell magic."""

from IPython.core.getipython import get_ipython

from labkit._errors import DagImportError, LabError
from labkit._notebook.session import Session

_SHOW_ERROR = "--show-error"


def register(session: Session) -> None:
    def dag(line: str, cell: str) -> None:
        """%%dag DAG_ID [--show-error]

        Save the cell as a DAG file, and wait until Airflow has parsed it. With --show-error an
        import error is printed instead of raised, so that Run All goes on.
        """
        words = line.partition("#")[0].split()
        names = [word for word in words if word != _SHOW_ERROR]
        if len(names) != 1:
            raise LabError(
                f"The first line must read `%%dag DAG_ID`, or add {_SHOW_ERROR} to that."
            )
        try:
            session.dag(names[0], cell)
        except DagImportError as error:
            if _SHOW_ERROR not in words:
                raise
            print(error)
        else:
            print(f"Airflow has parsed {names[0]}.py")

    if shell := get_ipython():
        shell.register_magic_function(dag, magic_kind="cell")
