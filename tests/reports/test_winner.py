import pytest

from tests.reports.builders import EVEN, SKEWED, compare_record, discover_record
from tests.reports.reader import printed
from unskew.cli.printing import run_blocks

THREE = {"erm": SKEWED, "upsample": (0.85,), "group-dro": EVEN}


@pytest.mark.parametrize(
    ("methods", "options", "badge", "beats_erm"),
    [
        (THREE, {"tied": ["upsample"]}, True, True),
        (THREE, {"tied": ["erm", "upsample"]}, False, False),
        (THREE, {"recommended": "erm", "tied": ["upsample"]}, False, False),
        ({"as-is": SKEWED, "erm": EVEN, "dfr": EVEN}, {"tied": ["erm"]}, False, False),
        ({"upsample": EVEN, "dfr": EVEN}, {"tied": ["upsample"]}, False, None),
    ],
)
def test_only_a_clear_winner_gets_a_badge(page_of, methods, options, badge, beats_erm):
    record = compare_record(methods, **options)
    page, terminal = page_of(record), printed(run_blocks(record))
    assert any("recommended" in own.get("class", "") for _, own in page.elements) == badge
    assert ("no clear winner" in page.text) == ("no clear winner" in terminal) == (not badge)
    assert record.results.model_dump(mode="json")["clearly_better_than_erm"] is beats_erm


def test_a_stored_tie_below_an_untied_method_is_explained(page_of):
    assert "image by image" in page_of(compare_record(THREE, tied=["erm"])).text
    assert "image by image" not in page_of(compare_record(THREE, tied=["upsample"])).text


def test_a_caption_cannot_be_read_as_a_side_or_a_finding(page_of):
    text = page_of(discover_record()).text + page_of(compare_record()).text
    assert "Model agrees with the label" in text and "Model error: predicted “healthy”, 90.0%" in text
    assert "right" not in text.lower().split()
