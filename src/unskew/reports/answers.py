"""The first screen of a report, and the parts that every command's answer has."""

from collections.abc import Sequence
from dataclasses import dataclass

from unskew.reports.blocks import Block, Bullets, Headline, Part, Text

ADVICE = "What to do"


@dataclass(frozen=True)
class Answer:
    """A report's first screen, in plain words, and the command to run next."""

    headline: str
    parts: Sequence[Part]
    next_step: Sequence[Block] = ()

    @property
    def blocks(self) -> list[Block]:
        return [Headline(self.headline), *(part for part in self.parts if part.blocks)]


def paragraph(*sentences: str) -> list[Block]:
    """Join the sentences that are not empty. If all are, there is no block."""
    text = " ".join(filter(None, sentences))
    return [Text(text)] if text else []


def advice(*sentences: str) -> Part:
    return Part(ADVICE, paragraph(*sentences))


def limits(*sentences: str) -> Part:
    texts = list(filter(None, sentences))
    return Part("What the data cannot tell", [Bullets(texts)] if texts else [])
