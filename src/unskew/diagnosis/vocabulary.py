"""The words that can describe a slice: the built-in vocabulary, or a user's file."""

import codecs
import re
import tomllib
from importlib.resources import files
from pathlib import Path

from unskew.data.cells import normalize
from unskew.errors import UnskewError

Vocabulary = dict[str, str]  # each word, and the text that the image-text model reads for it

USER_PROMPT = "an image of {}"
MAX_WORDS = 2000
MAX_WORD_LENGTH = 100
_MAX_BYTES = 2**20
_SAVE_AS_TEXT = "Save it as plain text in UTF-8, with one word or phrase per line."


def built_in_vocabulary() -> Vocabulary:
    lists = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8"))
    return {word: prompt.format(word) for prompt, words in lists.items() for word in words}


def read_vocabulary(path: Path) -> Vocabulary:
    """Read one word or phrase per line, or one line of them with commas between. A line with # first is a comment."""
    lines = [(n, line) for n, line in enumerate(_read_text(path).splitlines(), 1) if line.strip()[:1] not in ("", "#")]
    if len(lines) == 1:
        lines = [(lines[0][0], part) for part in re.split(r"[,;\t]", lines[0][1])]
    words: dict[str, str] = {}
    for number, line in lines:
        word = " ".join(line.split()).strip(",; ")  # a spreadsheet adds separators for its empty cells, and quotes
        word = word[1:-1].replace('""', '"').strip() if word[:1] == word[-1:] == '"' else word
        if len(word) > MAX_WORD_LENGTH:
            raise UnskewError(
                f"{path}, line {number}: a phrase has {len(word):,} characters, and the limit is {MAX_WORD_LENGTH}. "
                "Put each word or short phrase on a line of its own."
            )
        if any(character.isalnum() for character in word):
            words.setdefault(normalize(word), word)
    if not words:
        raise UnskewError(f"--words {path} has no words. Write one word or phrase per line.")
    if len(words) > MAX_WORDS:
        raise UnskewError(f"--words {path} has {len(words):,} words, and the limit is {MAX_WORDS:,}. Shorten it.")
    return {word: USER_PROMPT.format(word) for word in words.values()}


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UnskewError(
            f"--words {path} cannot be read: {error.strerror}. Give a text file with one word or phrase per line."
        ) from error
    if len(content) > _MAX_BYTES:
        raise UnskewError(f"--words {path} is larger than 1 MB. Give a list of at most {MAX_WORDS:,} words.")
    try:
        text = content.decode("utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig")
    except UnicodeError:
        raise UnskewError(f"--words {path} is not UTF-8 text. {_SAVE_AS_TEXT}") from None
    if "\0" in text or text.startswith("{\\rtf"):
        raise UnskewError(f"--words {path} is not plain text. {_SAVE_AS_TEXT}")
    return text
