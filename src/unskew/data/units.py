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

PLACES = "site|hospital|cent(?:er|re)|clinic|institution|scanner|device|machine|camera|batch|ward|code|zip|location"
_KINDS = (
    "class|label|target|category|group|type|kind|species|breed|taxon|diagnosis|disease|finding|view|modality|protocol|"
    "domain|style|background|colou?r|sex|gender|race|ethnicity|country|region|city|fold|split|vendor|manufacturer|model"
)
_CATEGORY_ID = re.compile(rf"(?:.*[\W_])?(?:{PLACES}|{_KINDS})[\W_]*u?id", re.I)


def is_category_id(name: str) -> bool:
    """Return whether a header such as `hospital_id` or `classId` numbers the values of an ordinary attribute."""
    return bool(_CATEGORY_ID.fullmatch(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def is_id_name(name: str) -> bool:
    """Return whether a header looks like the name of an identifier."""
    return bool(UNIT_NAME.fullmatch(name) or ID_NAME.fullmatch(name))


def is_unit_name(name: str) -> bool:
    """Return whether a header looks like the name of a patient or another source of several images."""
    return bool(UNIT_NAME.fullmatch(name))
