"""The log of an annotation's actions. Each is on disk before it counts, so a kill loses none."""

import json
import os
from pathlib import Path

from unskew.diagnosis.annotate import Action
from unskew.errors import UnskewError
from unskew.feedback import note
from unskew.runs import layout
from unskew.runs.writing import new_stamp

UNDO = "undo"


class AnswerLog:
    """A file with one JSON value per line: the attribute's name, and then each action, or `UNDO`."""

    def __init__(self, folder: Path, attribute: str) -> None:
        self.path, self.attribute = folder / layout.ANSWERS, attribute

    def read(self) -> list[Action]:
        """Return the actions that have not been undone. A line that a kill cut short was never shown as saved."""
        actions: list[Action] = []
        for line in self.path.read_bytes().splitlines() if self.path.exists() else []:
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            if entry == UNDO:
                del actions[-1:]
            elif "attribute" not in entry:
                actions.append(Action.model_validate(entry))
            elif entry["attribute"] != self.attribute:
                raise UnskewError(
                    f'{self.path.parent} holds answers about "{entry["attribute"]}". To add {self.attribute}, give '
                    f"{self.path.with_name(layout.SPLITS)} as DATA, with another --out."
                )
        return actions

    def append(self, action: Action | None) -> None:
        """Record an action, or with None that the last one is undone."""
        entries: list[object] = [] if self.path.exists() else [{"attribute": self.attribute}]
        entries.append(UNDO if action is None else action.model_dump(exclude_defaults=True))
        with self.path.open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{json.dumps(entry)}" for entry in entries))  # the new line ends any cut one
            file.flush()
            os.fsync(file.fileno())

    def set_aside(self) -> None:
        """Start again. The earlier answers are kept under another name."""
        if self.path.exists():
            kept = self.path.rename(self.path.with_stem(f"{self.path.stem}-{new_stamp()}"))
            note(f"The earlier answers are now in {kept}.")
