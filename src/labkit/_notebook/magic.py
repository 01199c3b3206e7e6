"""The `%%dag` cell magic."""

from IPython.core.getipython import get_ipython

from labkit._errors import DagImportError, LabError
from labkit._notebook.session import Session

_SHOW_ERROR, _USING = "--show-error", "--using"


def register(session: Session) -> None:
    if (shell := get_ipython()) is None:
        return

    def dag(line: str, cell: str) -> None:
        """%%dag DAG_ID [--show-error] [--using NAME…]

        Save the cell as a DAG file, and wait until Airflow has parsed it. With --show-error an
        import error is printed instead of raised, so that Run All continues. --using copies those
        variables of the notebook to the top of the file.
        """
        words = line.partition("#")[0].split()
        names = [word for word in words if word != _SHOW_ERROR]
        if not names or names[1:2] not in ([], [_USING]):
            raise LabError(
                f"The first line must read `%%dag DAG_ID`. You may add {_SHOW_ERROR}, "
                f"or {_USING} and the names of variables."
            )
        if missing := [name for name in names[2:] if name not in shell.user_ns]:
            raise LabError(f"The notebook has no variable {missing[0]}. Run the cell that sets it.")
        try:
            session.dag(names[0], cell, using={name: shell.user_ns[name] for name in names[2:]})
        except DagImportError as error:
            if _SHOW_ERROR not in words:
                raise
            print(error)
        else:
            print(f"Airflow has parsed {names[0]}.py")

    shell.register_magic_function(dag, magic_kind="cell")
