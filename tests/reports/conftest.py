import itertools

import pytest

from tests.reports.builders import saved
from tests.reports.reader import Page
from unskew.reports.page import render


@pytest.fixture
def page_of(tmp_path):
    """Call it with records, which are saved as the runs `run-1`, `run-2` and so on."""
    numbers = itertools.count(1)

    def page(*records, images=True):
        return Page(render([saved(tmp_path / f"run-{next(numbers)}", record) for record in records], images=images))

    return page
