"""Reading a `Data` that the user has built, as a table with the same columns would be read."""

from dataclasses import replace

from unskew.data.attributes import with_one_spelling
from unskew.data.dataset import Data
from unskew.data.multi_label import rarest_finding
from unskew.errors import UnskewError, quoted
from unskew.io.splits import split_named


def tidied(data: Data) -> Data:
    """Give each attribute value and each split one spelling. The user's own object is left as it is."""
    spellings = {cell: split_named(cell) for cell in data.rows["split"].unique()}
    if unknown := [cell for cell, split in spellings.items() if cell and not split]:
        raise UnskewError(f"split must hold train, validation or test for each row, and not {quoted(unknown)}.")
    rows = data.rows.assign(split=data.rows["split"].map(spellings).astype(data.rows["split"].dtype))
    if data.is_multi_label:
        rows["label"] = rarest_finding(data.findings)
    spelled = {str(name): with_one_spelling(cells, str(name)) for name, cells in data.attributes.items()}
    return replace(data, rows=rows, attributes=data.attributes.assign(**spelled))
