"""Finds a lab's experiments: the predictions about one run, with that run's DAGs and cells."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from nbformat import NotebookNode

from labkit._course import notebooks

_DAG_IN_A_STRING = re.compile(r"(?m)^\s*(@dag\b|with DAG\()")


@dataclass(frozen=True)
class DagFile:
    #: Empty for a cell that holds its DAG in a string.
    dag_id: str
    source: str


@dataclass
class Experiment:
    section: str
    is_core: bool
    predictions: list[str] = field(default_factory=list)
    dags: list[DagFile] = field(default_factory=list)
    #: The code of the run, and the Markdown that explains it, in the lesson's order.
    cells: list[NotebookNode] = field(default_factory=list)


def find(cells: Sequence[NotebookNode]) -> list[Experiment]:
    found: list[Experiment] = []
    core = {cell.id for cell in notebooks.parts(cells).core}
    definitions, section, subsection = _Definitions(), "", ""
    unexplained: set[str] = set()
    for cell in cells:
        for heading in notebooks.headings(cell):
            marks, _, title = heading.partition(" ")
            section, subsection = (section, title) if len(marks) > 2 else (title, "")
            if not unexplained:
                definitions.recent.clear()
        if notebooks.EXPLAINS in cell.metadata:
            found[-1].cells.append(cell)
        elif asked := notebooks.named_in(cell, "predict"):
            if not unexplained:
                title = " · ".join(filter(None, [section, subsection]))
                found.append(Experiment(title, is_core=cell.id in core))
            found[-1].predictions += asked
            unexplained.update(asked)
        elif cell.cell_type == "code" and not _is_an_exercise(cell):
            definitions.read(cell)
            if unexplained:
                found[-1].cells.append(cell)
                unexplained.difference_update(notebooks.named_in(cell, "explain"))
                if not unexplained:
                    found[-1].dags = definitions.take_dags(found[-1].cells)
    return found


def _is_an_exercise(cell: NotebookNode) -> bool:
    return not {notebooks.STARTER, notebooks.PROOF, notebooks.ANSWER}.isdisjoint(cell.metadata)


class _Definitions:
    """The DAGs, functions and constants that the cells so far have defined."""

    def __init__(self) -> None:
        #: The DAGs since the last heading or experiment.
        self.recent: list[DagFile] = []
        self._dags: dict[str, DagFile] = {}
        self._functions: dict[str, str] = {}
        self._constants: dict[str, str] = {}

    def read(self, cell: NotebookNode) -> None:
        if cell.source.startswith("%%dag "):
            magic, _, body = cell.source.partition("\n")
            used = [self._constants.get(name) for name in magic.partition("--using")[2].split()]
            dag = DagFile(magic.split()[1], "\n".join([*filter(None, used), body]))
            self._dags[dag.dag_id] = dag
            self.recent.append(dag)
            return
        if _DAG_IN_A_STRING.search(cell.source) and not cell.metadata.get(notebooks.HELPER):
            self.recent.append(DagFile("", cell.source))
        for statement in ast.parse(cell.source).body:
            text = ast.get_source_segment(cell.source, statement) or ""
            if isinstance(statement, ast.FunctionDef):
                self._functions[statement.name] = text
            elif isinstance(statement, ast.Assign):
                names = re.findall(r"\w+", ast.unparse(statement.targets[0]))
                self._constants |= dict.fromkeys(names, text)

    def take_dags(self, run: Sequence[NotebookNode]) -> list[DagFile]:
        """The recent DAGs, and earlier ones that the run names, also through a helper."""
        code = "\n".join(
            cell.source
            for cell in run
            if cell.cell_type == "code" and not cell.source.startswith("%%dag ")
        )
        unread = dict(self._functions)
        while called := [name for name in unread if re.search(rf"\b{name}\(", code)]:
            code += "\n".join(unread.pop(name) for name in called)
        named = [dag for dag_id, dag in self._dags.items() if f'"{dag_id}"' in code]
        dags = [*(dag for dag in named if dag not in self.recent), *self.recent]
        self.recent = []
        return dags
