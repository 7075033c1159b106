import shutil

import pytest

from tests.reports.builders import (
    EVEN,
    EVERY_METHOD,
    HOSTILE,
    Data,
    audit_record,
    compare_record,
    discover_record,
    pretrain_record,
    saved,
)
from unskew.reports.page import render

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE = {"width": 390, "height": 844}
AWKWARD = Data(classes=(" ".join(HOSTILE), "Pneumothorax_" * 8), values=HOSTILE[2:5], name="W" * 80, sizes=(40,))


@pytest.fixture
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("needs Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


def test_pages_need_no_network_log_no_error_and_fit_a_phone(browser, tmp_path):
    records = [
        compare_record(dict.fromkeys(EVERY_METHOD, EVEN), data=AWKWARD, warnings=HOSTILE),
        *(build(data=AWKWARD) for build in (audit_record, pretrain_record, discover_record)),
    ]
    runs = [saved(tmp_path / record.command, record) for record in records]
    pages = {run.record.command: [run] for run in runs} | {"all": runs}
    tab = browser.new_context(viewport=PHONE, offline=True).new_page()
    requests, complaints = [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("console", lambda message: complaints.append(message.text))  # also tells of a request that was blocked
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    for name, shown in pages.items():
        file = tmp_path / f"{name}.html"
        file.write_text(render(shown), encoding="utf-8")
        requests.clear()
        tab.goto(file.as_uri())
        tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()], name
        assert complaints == [], name
        assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], name
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), name
        assert "</style><script>" in tab.inner_text("main"), name
