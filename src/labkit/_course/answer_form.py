"""Buttons, or a field for a number, under a question in a notebook."""

from collections.abc import Callable

import ipywidgets as widgets
from IPython.display import display

from labkit._course.prompts import Prompt, Value
from labkit._course.verdict import Panel
from labkit._errors import LabError


class AnswerForm:
    """It takes one answer. `on_answer` returns what to show in reply."""

    def __init__(self, prompt: Prompt, on_answer: Callable[[Value], Panel]) -> None:
        self._prompt, self._on_answer = prompt, on_answer
        self._reply = widgets.HTML()
        self._controls = self._buttons() if prompt.choices else self._number_field()

    def show(self) -> None:
        row = widgets.Box(self._controls, layout={"flex_flow": "row wrap", "margin": "0 0 0 1em"})
        display(widgets.VBox([row, self._reply]))

    def close(self, reply: Panel) -> None:
        for control in self._controls:
            control.disabled = True
        self._reply.value = reply.html

    def _buttons(self) -> list[widgets.Widget]:
        def button(text: str, value: Value) -> widgets.Button:
            layout = {"width": "auto", "min_width": "5em"}
            made = widgets.Button(description=text.replace("`", ""), layout=layout)
            made.on_click(lambda _: self._submit(value))
            return made

        return [button(each.text, each.value) for each in self._prompt.choices]

    def _number_field(self) -> list[widgets.Widget]:
        # A FloatText cannot be empty, so a click by mistake would record 0.
        field = widgets.Text(placeholder="A number", layout={"width": "10em"})
        button = widgets.Button(description="Record my answer", layout={"width": "auto"})
        button.on_click(lambda _: self._submit(field.value))
        return [field, button]

    def _submit(self, answer: object) -> None:
        try:
            self.close(self._on_answer(self._prompt.read(answer)))
        except LabError as error:  # an error in a callback would reach only JupyterLab's log
            self._reply.value = Panel("Nothing was recorded.", str(error)).html
