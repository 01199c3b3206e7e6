"""The learner's own copies of the labs, which git ignores."""

import re
import shutil
from pathlib import Path

from labkit._course import manifest

FOLDER = "workbook"
FRONT_PAGE = f"{FOLDER}/course.md"
_NOTICE = "<!-- `./labctl up` rewrites this page. Keep your notes in another file. -->\n"


def prepare(root: Path) -> None:
    """Add the labs that the learner lacks. A notebook that is there is never touched."""
    (root / FOLDER).mkdir(exist_ok=True)
    for lab in manifest.entries(root):
        copy = root / FOLDER / lab.handout.name
        # An author's new lab has no handout until it has been built.
        if lab.handout.exists() and not copy.exists():
            draft = copy.with_suffix(".new")
            shutil.copyfile(lab.handout, draft)
            draft.replace(copy)
    # The syllabus, one folder down, with each lab's link leading to the learner's copy.
    page = re.sub(r"\]\((?!https?:|#)", "](../", (root / "course.md").read_text("utf-8"))
    (root / FRONT_PAGE).write_text(_NOTICE + page.replace("](../labs/", "]("), "utf-8")
