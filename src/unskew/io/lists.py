"""Splitting cells that list several findings, as people and other tools write them."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise

from unskew.data.cells import category
from unskew.errors import UnskewError, quoted

NO_FINDING = {"no finding", "no findings", "no_finding", "none", "normal", "healthy", "negative"}
Lists = dict[str, list[str]]  # the findings in each distinct cell
Words = tuple[str, ...]

_QUOTED = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_BRACKETED = re.compile(
    r"""(?:array|tensor|list|frozenset)\(\s*[\[{](.*)[\]}](?:,\s*\w+=.*)?\s*\)  # the repr of a container
    | (?:c|list|set)\((.*)\) | character\(0\)()  # R
    | \[((?!.*\]\s*[|,;]\s*\[).*)\] | \{(.*)\}  # Python, JSON, NumPy and Postgres
    | \((\s*(?:['"0-9].*)?)\)  # a tuple, but not a name such as (other)
    """,
    re.VERBOSE | re.DOTALL,
)
_NUMPY_SCALAR = re.compile(rf"\b(?:np\.\w+|tensor)\(({_QUOTED}|[^()]*)\)")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|true|false|nan|null|na", re.IGNORECASE)
_MISSING = {"nan", "null", "na"}
_MARKS = {"1": "1", "true": "1", "t": "1", "0": "0", "false": "0", "f": "0"}
_MARKS |= dict.fromkeys(("-1", "none", *_MISSING), "?")
_SEPARATORS = "|,;\t\n、·•"
_SIGNS = r"[,;:/\\&()\[\]{}]|\+(?=\s*\w)|\s(?:and|with|or|vs\.?|-)\s"  # which may also be part of one name
_HEDGES = "unlikely|possibl[ey]|probabl[ey]|suspected|uncertain|unconfirmed"
_DOUBTS = re.compile(f"no|not|non|without|neg(ative)?|absent|excluded|ruled? out|resolved|{_HEDGES}")
_UNCERTAINTY = re.compile(rf"\?|\b(?:{_HEDGES})\b", re.IGNORECASE)
_MANY_SUCCESSORS = 3  # a word that this many others follow does not merely begin a longer name


def is_bracketed(cell: str) -> bool:
    """Return whether a cell is a list in the syntax of Python, JSON, NumPy, R or Postgres."""
    return _BRACKETED.fullmatch(cell) is not None


def split_lists(cells: Sequence[str], column: str, asked: Iterable[str] = ()) -> Lists:
    """Return the findings that each distinct cell lists. An uncertain finding ends in a question mark.

    The findings of multi-hot cells are named by position. `asked` are names that the user gave, which stay whole.
    """
    separators = "|" if any("|" in cell for cell in cells) else ",;\t\n"
    if any(cell.startswith('c("') for cell in cells):
        separators = "|"  # R writes a list of one as the bare name, even if it has a comma
    lists = {cell: _items(cell, separators, column) for cell in cells}
    has_quotes = any(is_bracketed(cell) and re.search(_QUOTED, cell) for cell in cells)
    texts = {item for items in lists.values() for item in items}
    if not has_quotes and all(len(items) <= 1 for items in lists.values()):
        parts = _split_at_signs(texts, r"[+/&]|\band\b") or _split_at_spaces(texts, column, asked)
    else:  # a few cells may have been typed with another separator
        parts = {} if has_quotes else _split_at_signs(texts, "[,;]")
    lists = {cell: [part for item in items for part in parts.get(item, [item])] for cell, items in lists.items()}
    lists = _by_position(lists, column) or lists
    return {cell: [item for item in items if item.casefold() not in _MISSING] for cell, items in lists.items()}


def cells_that_list(name: str, cells: Sequence[str], column: str) -> tuple[Lists, list[str]]:
    """Return the items of the cells that list the class `name`, and the cells that could be read either way.

    A comma or a semicolon separates items. A sign such as / or a space does so only between names that also occur
    alone. An item such as "suspected" may qualify the class, and `mass?` or `possible mass` leaves it uncertain.
    """
    items = {cell: _items(cell, _SEPARATORS, column) for cell in cells}
    alone = {_key(item) for listed in items.values() for item in listed} | {_key(name)}
    lists, unclear = {}, []
    for cell, listed in items.items():
        parts = [part for item in listed for part in ([item] if _key(item) == _key(name) else _parts(item, alone))]
        if _key(name) not in map(_key, parts):
            if any(_key(_UNCERTAINTY.sub("", part)) == _key(name) for part in [*listed, *parts]):
                unclear.append(cell)
            continue
        is_item = _key(name) in map(_key, listed) and not re.fullmatch(r"\d+,\d+", cell)  # a decimal comma
        are_names = alone.issuperset(map(_key, parts)) and not re.search(r"^\d+,\d+$|\s(or|vs\.?)\s", cell)
        if (is_item or are_names) and not any(_DOUBTS.fullmatch(part.casefold()) for part in parts):
            lists[cell] = [name if _key(part) == _key(name) else part for part in parts]
        else:
            unclear.append(cell)
    return lists, unclear


def _key(text: str) -> Words:
    return tuple(text.casefold().split())


def _parts(item: str, names: set[Words]) -> list[str]:
    """Split an item at its signs, or else at the spaces between other `names`, unless one of them negates the next."""
    parts = [part.strip() for part in re.split(_SIGNS, item, flags=re.IGNORECASE) if part.strip()]
    if parts != [item] or any(map(_DOUBTS.fullmatch, _key(item))):
        return parts
    return _joined(item.split(), _name_lengths(_key(item), names - {_key(item)}) or [len(_key(item))])


def _items(cell: str, separators: str, column: str) -> list[str]:
    """Split a cell at the separators that are outside quotes and parentheses."""
    text = cell
    if bracketed := _BRACKETED.fullmatch(cell):
        text, separators = _NUMPY_SCALAR.sub(r"\1", bracketed[bracketed.lastindex or 0]), ",;|"
    item = rf"\s*(?:[ub]?({_QUOTED})(?=[\s:{separators}]|$)(\s*:)?|((?:\([^()|]*\)|[^{separators}])+))"
    items = []
    for in_quotes, colon, bare in re.findall(item, text):
        if colon or (bracketed and bare.startswith(("[", "{"))):
            raise UnskewError(
                f"{column} has nested cells, such as {cell[:80]}. List only the names of the findings, as in "
                "Edema|Effusion, or give each finding its own column and name each with --label."
            )
        items.append(_unquoted(in_quotes) if in_quotes else bare.strip().strip("[]'\" "))
    return [item for item in items if item]


def _unquoted(text: str) -> str:
    for parse in (json.loads, ast.literal_eval) if "\\" in text else ():
        with suppress(ValueError, SyntaxError):
            return parse(text).strip()
    return text[1:-1].strip()


def _split_at_signs(texts: set[str], signs: str) -> Lists:
    """Split at a sign such as + if every part also occurs alone. Otherwise it belongs to a name, as in Nodule/Mass."""
    alone = {text.casefold() for text in texts}
    parts = {text: [part.strip() for part in re.split(signs, text)] for text in texts}
    joined = {text for text in texts if len(parts[text]) > 1}
    proven = {text for text in joined if alone.issuperset(map(str.casefold, parts[text]))}
    return parts if 2 * len(proven) > len(joined) else {text: parts[text] for text in proven}


def _split_at_spaces(texts: set[str], column: str, asked: Iterable[str]) -> Lists:
    """Split at spaces if the same words combine in several ways. Names such as Pleural Effusion stay whole."""
    whole = {text: [text] for text in texts}
    words = {text: text.split() for text in texts if text.casefold() not in NO_FINDING}
    if all(_NUMBER.fullmatch(word) for parts in words.values() for word in parts):
        return whole | words
    keys = {text: tuple(word.rstrip("?").casefold() for word in parts) for text, parts in words.items()}
    distinct = set(keys.values())
    vocabulary = {word for key in distinct for word in key}
    names = {tuple(name.casefold().split()) for name in asked if " " in name} & distinct
    is_told = bool(names)
    for key in sorted(distinct, key=len):  # a cell is a name unless it consists of shorter cells
        if _name_lengths(key, names) is None:
            names.add(key)
    phrases = {name for name in names if len(name) > 1}
    extended = {phrase for phrase in phrases if names & {phrase[1:], phrase[:-1], phrase[:1], phrase[-1:]}}
    combinations = distinct - names

    are_names = len(names) <= len(vocabulary) and 2 * len(extended) <= len(phrases)
    has_underscores = any("_" in word for phrase in phrases for word in phrase)  # which stand for a name's spaces
    if not (combinations or has_underscores) and (are_names or len(extended) == len(phrases) == 1):
        return whole
    if is_told or (combinations and are_names and not extended and len(combinations) >= len(phrases)):
        return whole | {text: _joined(words[text], _name_lengths(key, names) or []) for text, key in keys.items()}
    has_rare_findings = len(combinations) >= len(phrases) and all(
        sum((word,) not in names for word in phrase) == 1 for phrase in phrases
    )
    if has_underscores or has_rare_findings or _combine_freely(distinct, vocabulary):
        return whole | words
    examples = sorted(text for text, key in keys.items() if key in (combinations or extended or phrases))
    raise UnskewError(
        f"In {column}, a space may separate two findings or be part of one name, as in {quoted(examples, most=3)}. "
        "Separate findings with |. Or, if the spaces belong to the names, give the findings with --finding."
    )


def _name_lengths(words: Words, names: set[Words]) -> list[int] | None:
    """Return the lengths of the known names that make up the words, longest first, or None if there are none."""
    lengths: dict[int, list[int]] = {len(words): []}  # by the position from which they cover the words
    for start in reversed(range(len(words))):
        if ends := [end for end in lengths if words[start:end] in names]:
            lengths[start] = [max(ends) - start, *lengths[max(ends)]]
    return lengths.get(0)


def _joined(words: list[str], lengths: list[int]) -> list[str]:
    remaining = iter(words)
    return [" ".join(next(remaining) for _ in range(length)) for length in lengths]


def _combine_freely(cells: set[Words], vocabulary: set[str]) -> bool:
    """Return whether there are far more combinations than words, and no word only serves to begin a name."""
    successors = defaultdict(set)
    for words in cells:
        for word, successor in pairwise(words):
            successors[word].add(successor)
    never_last = vocabulary - {words[-1] for words in cells}
    return len(cells) >= 2 * len(vocabulary) and all(len(successors[word]) >= _MANY_SUCCESSORS for word in never_last)


def _by_position(lists: Lists, column: str) -> Lists | None:
    """Read multi-hot cells such as 0,1,1 or 011. Return None if the cells list names or class numbers instead."""
    vectors = {cell: [category(item.rstrip(".")).casefold() for item in items] for cell, items in lists.items()}
    values = {value for vector in vectors.values() for value in vector}
    lengths = {len(vector) for vector in vectors.values()}
    if lengths == {1} and len(values) > 2 and all(re.fullmatch("[01]+", value) for value in values):
        vectors = {cell: list(vector[0]) for cell, vector in vectors.items()}
        values, lengths = {"0", "1"}, {len(vector) for vector in vectors.values()}
    if max(lengths, default=0) < 2 or not all(value in _MARKS or _NUMBER.fullmatch(value) for value in values):
        return None
    are_marks = values <= _MARKS.keys()
    if are_marks and len(lengths) == 1:
        suffixes = {"1": "", "?": "?"}
        return {
            cell: [f"{column}_{n}{suffixes[_MARKS[value]]}" for n, value in enumerate(vector) if _MARKS[value] != "0"]
            for cell, vector in vectors.items()
        }
    repeats = any(len(set(vector)) < len(vector) for vector in vectors.values())
    if any("." in value for value in values) or (repeats and (are_marks or len(lengths) == 1)):
        raise UnskewError(
            f"{column} looks like multi-hot vectors, but they differ in length or hold values other than 0, 1 and -1: "
            f"{quoted(lists, most=3)}. Give each finding its own column, and name each with --label."
        )
    return None
