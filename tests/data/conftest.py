import logging

import pytest


@pytest.fixture
def said(caplog):
    """Call it for the notes and warnings so far, a line each."""
    logger = logging.getLogger("unskew")
    with pytest.MonkeyPatch.context() as patch, caplog.at_level(logging.INFO, logger="unskew"):
        patch.setattr(logger, "propagate", True)
        yield lambda: "\n".join(caplog.messages)


@pytest.fixture
def csv(tmp_path):
    """Call it with lines of text for the path of a file that holds them."""

    def write(*lines, name="table.csv"):
        path = tmp_path / name
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return path

    return write
