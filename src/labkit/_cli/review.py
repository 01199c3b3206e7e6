"""`labctl review`: questions in the terminal."""

import textwrap
from random import Random

from labkit._cli.console import out
from labkit._course import workbook
from labkit._course.prompts import Prompt, Value
from labkit._errors import LabError
from labkit._stack.workspace import Workspace

_LETTERS = "abcdefgh"


def review() -> None:
    """Ask again what you answered wrongly, and a few questions from labs that you finished."""
    from labkit._course import review as reviewing  # slow to import, so not for every command

    root = Workspace.find().root
    progress = workbook.progress(root)
    if not (items := reviewing.items(root, progress, Random())):
        out.print("There is nothing to review: no answer is wrong, and no lab is finished.")
        return
    out.print("Press Enter with no answer to skip a question, or Ctrl-D to stop.")
    results = []
    for number, item in enumerate(items, 1):
        reason = "your last answer was wrong" if item.was_wrong else "for practice"
        lab = f"lab {item.lab.number} {item.lab.title}"
        out.print(f"\nQuestion {number} of {len(items)}, from {lab} ({reason})", style="bold")
        try:
            answer = _ask(item.prompt)
        except EOFError:
            break
        if answer is not None:
            results.append(right := item.prompt.agrees(answer, item.prompt.expected))
            progress.add_review(item.lab, item.section, item.prompt.name, right)
            heading, text = item.prompt.feedback(answer)
            _say(heading, style="green" if right else "yellow")
            _say(text)
    again = "" if all(results) else " The next review asks the wrong ones again."
    out.print(f"\nYou answered {len(results)} of {len(items)}, with {sum(results)} right.{again}")


def _ask(prompt: Prompt) -> Value | None:
    # Letters, because a choice is often a number itself.
    lettered = dict(zip(_LETTERS, prompt.choices, strict=False))
    _say(prompt.question)
    lines = [f"  {letter}) {each.text}" for letter, each in lettered.items()]
    _say("\n".join(lines) or prompt.answer_form)
    while typed := input("Your answer: ").strip():
        if choice := lettered.get(typed.lower().rstrip(").")):
            return choice.value
        try:
            return prompt.read(typed)
        except LabError as error:
            _say(f"Type a letter: {', '.join(lettered)}." if lettered else str(error))
    return None


def _say(text: str, style: str | None = None) -> None:
    for line in text.splitlines():
        out.print(textwrap.fill(line, min(out.width, 100)), style=style)
