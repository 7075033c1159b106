import csv
import re
import shutil
from xml.etree import ElementTree

import pytest

from tests.reports.builders import (
    EVEN,
    EVERY_METHOD,
    HOSTILE,
    SKEWED,
    Data,
    audit_record,
    compare_record,
    discover_record,
    pretrain_record,
    saved,
)
from unskew.reports.page import notebook_html, render

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
EXPAND = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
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
        tab.evaluate(EXPAND)
        assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()], name
        assert complaints == [], name
        assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], name
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)"), name
        assert "</style><script>" in tab.inner_text("main"), name


def test_tables_and_plots_are_saved_offline_with_their_text_as_text(browser, tmp_path):
    hostile = "=1+1 </text><script>alert(1)</script> &amp; 胸部"
    record = compare_record(data=Data(classes=(f"{hostile}\x01", "sick")))
    file = tmp_path / "report.html"
    file.write_text(render([saved(tmp_path / "run", record)]), encoding="utf-8")
    tab = browser.new_context(offline=True).new_page()
    complaints = []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", lambda error: complaints.append(str(error)))
    tab.goto(file.as_uri())
    tab.evaluate(EXPAND)

    def save(selector):
        with tab.expect_download() as started:
            tab.locator(selector).first.click()
        return started.value.path().read_text(encoding="utf-8-sig")

    rows = list(csv.reader(save("[download^=group-sizes]").splitlines()))
    assert rows[1] == [f"'{hostile}\x01 (hospital North)", "900", "200", "200"]

    plot = ElementTree.fromstring(save("[data-file='accuracy-by-group-erm.svg']"))
    texts = {text.text: float(text.get("x")) for text in plot.findall("{*}text")}
    assert {"erm (baseline)", f"{hostile}  (hospital North)", "50.0% (43.1–56.9)"} <= set(texts)
    assert not plot.findall(".//{*}script")
    dots = [0.4 + 0.6 * (float(dot.get("cx")) - texts["40%"]) / 320 for dot in plot.findall("{*}circle")]
    assert dots == pytest.approx([0.5, 0.8, 0.96, 0.98], abs=1e-3)

    chart = ElementTree.fromstring(save("[data-file='training-curves-training-loss.svg']"))
    assert {"Training loss", "erm", "group-dro"} <= {text.text for text in chart.findall("{*}text")}
    assert chart.findall("{*}svg//{*}path")

    assert tab.locator(".charts figure, .intervals figure").count() == tab.locator("button.save:not([hidden])").count()
    assert complaints == []


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_the_answer_prints_on_one_sheet(browser, tmp_path, paper):
    data = Data(values=tuple(f"General Hospital {number}" for number in range(9)), sizes=(200, 40, 5), rows_a_unit=2)
    record = compare_record(dict.fromkeys(EVERY_METHOD, SKEWED) | {"dfr": EVEN}, recommended="dfr", data=data)
    tab = browser.new_page()
    tab.set_content(render([saved(tmp_path, record)]))
    assert len(re.findall(rb"/Type\s*/Page\b", tab.pdf(format=paper))) == 1


def test_a_notebook_keeps_its_own_style(browser, tmp_path):
    tab = browser.new_page()
    tab.set_content("<p>A cell</p>" + notebook_html(saved(tmp_path, audit_record())))
    assert tab.evaluate("getComputedStyle(document.body).maxWidth") == "none"
    assert "appears to rely on" in tab.frame_locator("iframe").locator(".headline").inner_text()
