"""The names by which columns of identifiers, such as patients, are recognised."""

import re

_PERSON = "patient|subject|participant|person|individual|animal|donor|pat|pt|subj|sub"
_PART = "case|lesion|study|slide|video|specimen|exam|visit|encounter|series|accession"  # a person may have several
_ID_WORD = r"(?:instance[\W_]*)?u?id|identifier|no|nr|num|number|idx|index|key|code|name"
UNIT_NAME = re.compile(
    rf"(?:(?:anon|anonymi[sz]ed|deid|hashed|unique|dicom)[\W_]*)?"
    rf"(?:(?:(?P<person>{_PERSON})|(?P<part>{_PART}))[\W_]*(?P<id>{_ID_WORD})?\.?|(?P<record>mrn|pid))",
    re.I,
)
ID_NAME = re.compile(r"(?i:(?:.*[\W_])?u?id)|.*[a-z]U?I[dD]")


def is_id_name(name: str) -> bool:
    """Return whether a header looks like the name of an identifier."""
    return bool(UNIT_NAME.fullmatch(name) or ID_NAME.fullmatch(name))


def is_unit_name(name: str) -> bool:
    """Return whether a header looks like the name of a patient or another source of several images."""
    return bool(UNIT_NAME.fullmatch(name))
