"""What a learner may be called on the board."""

import unicodedata

from labkit._errors import LabError

MAX_CHARACTERS = 60
#: They change the direction of the text that follows the name.
_DIRECTION_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def read(typed: str) -> str:
    """The name with single spaces, and with each accent in one form."""
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if len(name) > MAX_CHARACTERS:
        raise LabError(
            f"The name has {len(name):,} characters, and the limit is {MAX_CHARACTERS}. Shorten it."
        )
    for character in name:
        is_control = unicodedata.category(character) in ("Cc", "Cs")
        if is_control or unicodedata.bidirectional(character) in _DIRECTION_CONTROLS:
            raise LabError(
                f"The name has the invisible or invalid character U+{ord(character):04X}. "
                "Type the name again, and do not paste it."
            )
    if all(unicodedata.category(character)[0] in "CZ" for character in name):
        raise LabError("The name is empty. Give the name by which your instructor knows you.")
    return name
