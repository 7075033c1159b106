"""Retake the README's picture from the demo's pages, and those of docs/results.md from the runs in docs/results/.

    python scripts/pictures.py [readme] [results]

It needs Chromium.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

import unskew
from unskew.reports.page import image_url
from unskew.runs import layout

DOCS = Path(__file__).parents[1] / "docs"
RESULTS = DOCS / "results"
# By run folder, each picture's name and the title of its section.
PICTURES = {
    "bridging": {"balanced-waterbirds": "Balanced diagnosis: waterbirds, frozen"},
    "bridging/colored-mnist": {"balanced": "Balanced diagnosis: colored-mnist"},
    "la-ssl-cifar10": {"speeds": "Learning speed", "spectrum": "Spectrum"},
    "la-ssl-sensitivity": {"sensitivity": "Sensitivity"},
}
# Each panel of the README's picture: its heading, command and caption, and the run and element that it shows.
STORY = [
    ("Found", "scan", "Which column could be a shortcut?", layout.DEMO_SCAN, ".charts figure"),
    ("Seen", "explain", "Where does each model look?", layout.DEMO_HEATMAPS, ".heatmaps > div:last-child"),
    ("Corrected", "compare", "Which remedy helps the worst group?", ".", ".intervals figure"),
]
EXPAND = "document.querySelectorAll('.section').forEach(section => section.open = true)"
PANEL_STYLE = """
.save, .bar:nth-of-type(n + 6):not(.axis), .heatmaps figure:first-child { display: none !important }
.heatmaps .gallery { grid-template-columns: 1fr 1fr }
.heatmaps h3 { margin: 0 }
"""
STORY_STYLE = """
body { display: flex; gap: 44px; width: max-content; margin: 0; padding: 28px 32px; font: 16px sans-serif }
h2 { margin: 0; padding-top: 10px; border-top: 2px solid; font: bold 26px serif }
code { margin-left: 10px; color: #0b62a8; font: 15px monospace }
p { margin: 6px 0 18px; color: #556070 }
img { width: 380px }
"""


def readme(browser: Browser, folder: Path) -> None:
    """Put one part of each of the demo's three reports side by side."""
    demo, panels = unskew.demo(out=folder / "demo").folder, []
    page = browser.new_page(viewport={"width": 420, "height": 900}, device_scale_factor=1.5)
    for number, (heading, command, caption, run, selector) in enumerate(STORY, start=1):
        page.goto((demo / run / layout.REPORT).as_uri())
        page.evaluate(EXPAND)
        page.add_style_tag(content=PANEL_STYLE)
        source = image_url(page.locator(selector).first.screenshot())
        title = f"<h2>{number}. {heading}<code>unskew {command}</code></h2>"
        panels.append(f'<div>{title}<p>{caption}</p><img src="{source}"></div>')
    page.goto("about:blank")
    page.set_content(f"<!DOCTYPE html><style>{STORY_STYLE}</style>{''.join(panels)}")
    page.locator("body").screenshot(path=DOCS / "report.png")


def results(browser: Browser, folder: Path) -> None:
    page = browser.new_page()
    for recipe, pictures in PICTURES.items():
        page.goto(unskew.report(RESULTS / recipe, out=folder / "page.html").file.as_uri())
        page.evaluate(EXPAND)
        page.add_style_tag(content=".section { padding: 24px }")
        for name, title in pictures.items():
            section = page.locator(".section", has=page.get_by_role("heading", name=title, exact=True))
            section.screenshot(path=RESULTS / recipe / f"{name}.png")


def main() -> None:
    tasks = {"readme": readme, "results": results}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name in sys.argv[1:] or tasks:
            tasks[name](browser, Path(folder))


if __name__ == "__main__":
    main()
