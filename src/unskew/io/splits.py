"""Reading the splits that a table or a folder provides."""

import shlex

import pandas as pd

from unskew.data.cells import blanks, map_distinct, normalize
from unskew.errors import UnskewError, quoted
from unskew.io.shaping import first_value, list_counts, match_value
from unskew.io.tables import Table

_SPELLINGS = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "validate", "dev"),
    "test": ("test", "testing"),
}
_SPLIT_OF = {spelling: split for split, spellings in _SPELLINGS.items() for spelling in spellings}


def split_named(name: str) -> str:
    """Return the split that a cell or a folder name stands for, or ""."""
    return _SPLIT_OF.get(normalize(name), "")


def read_splits(table: Table, spec: str | None) -> pd.Series:
    """Return each row's split according to --split, or "" where the table gives none."""
    if spec is None and table.find("split") is None:
        return blanks(table.cells.index)
    name, rule = table.parse(spec or "split", "--split")
    column = table.column(name, "--split")
    values = table.values(column)
    splits = map_distinct(values, split_named)
    unknown = (splits == "") & (values != "")
    if rule:
        return _by_rule(values, column, rule, otherwise=None if (splits == "").any() else splits)
    if unknown.any():
        unknown_values = sorted(values[unknown].unique())
        example = shlex.quote(
            f"{column}:test={unknown_values[-1]}"
            + (f",validation={unknown_values[-2]}" if len(unknown_values) > 2 else "")
        )
        raise UnskewError(
            f'{table.locate(unknown)}: "{values[unknown].iloc[0]}" is not train, validation or test. '
            f"{column} holds: {list_counts(values)}. Say which is which, as in --split {example}, or recode with --map."
        )
    return splits


def _by_rule(values: pd.Series, column: str, rule: str, otherwise: pd.Series | None) -> pd.Series:
    """Assign splits by a column's values. Return `otherwise` if an earlier run has already applied this rule."""
    flag = f"--split {column}:{rule}"
    known = values.unique().tolist()
    pairs = _pairs(rule, known, flag)
    if otherwise is not None and all(match_value(typed, known) is None for _, typed in pairs):
        return otherwise
    chosen: dict[str, str] = {}
    for split, typed in pairs:
        value = match_value(typed, known)
        if value is None:
            raise UnskewError(f'{flag}: no row has "{typed}". {column} holds: {list_counts(values)}.')
        if chosen.setdefault(value, split) != split:
            raise UnskewError(f'{flag} puts "{typed}" in two splits. Give it one.')
    if "train" in chosen.values() and (rest := [value or "blank" for value in known if value not in chosen]):
        raise UnskewError(f"{flag} gives no split to {quoted(rest)}. Add them, or leave them out with --where.")
    return map_distinct(values, lambda value: chosen.get(value, "train"))


def _pairs(rule: str, known: list[str], flag: str) -> list[tuple[str, str]]:
    """Parse a rule into (split, value) pairs: `test=2,3,validation=1` gives test both 2 and 3."""
    pairs, split = [], ""
    while rule:
        name, equals, rest = rule.partition("=")
        if equals and split_named(name):
            split, rule = split_named(name), rest
        value, rule = first_value(rule, known)
        if not split or ("=" in value and match_value(value, known) is None):
            raise UnskewError(f"{flag}: name a split before its values, as in --split 'center:test=2,validation=1'.")
        pairs.append((split, value.strip()))
    return pairs
