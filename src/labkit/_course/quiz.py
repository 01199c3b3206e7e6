"""The quiz at the end of a part of the course."""

from dataclasses import replace
from functools import partial

from IPython.display import display

from labkit._control.live_output import someone_is_watching
from labkit._course import prompts
from labkit._course.manifest import Entry
from labkit._course.progress import Progress
from labkit._course.prompts import Prompt, Value
from labkit._course.verdict import GREEN, ORANGE, Panel
from labkit._errors import LabError


def show(lab: Entry, progress: Progress | None) -> None:
    from labkit._course.answer_form import AnswerForm  # ipywidgets is slow to import

    if not (questions := prompts.quiz(lab)):
        raise LabError("This lab has no quiz. The last lab of each part of the course has one.")
    for number, prompt in enumerate(questions.values(), 1):
        has_buttons = someone_is_watching() and prompt.choices
        form = "" if has_buttons else prompt.answer_form
        display(
            Panel(f"Question {number} of {len(questions)}", f"{prompt.question}\n{form}".strip())
        )
        if someone_is_watching():
            AnswerForm(prompt, partial(_reply, lab, progress, prompt)).show()


def _reply(lab: Entry, progress: Progress | None, prompt: Prompt, answer: Value) -> Panel:
    right = prompt.agrees(answer, prompt.expected)
    reply = Panel(*prompt.feedback(answer), GREEN if right else ORANGE)
    try:
        if progress:
            progress.add_quiz_answer(lab, prompt.name, answer, right)
    except (LabError, OSError) as error:
        return replace(reply, text=f"{reply.text}\nThis was not saved in your progress. {error}")
    return reply
