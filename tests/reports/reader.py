"""A report as its reader meets it."""

import base64
import csv
import io
from html.parser import HTMLParser
from urllib.parse import unquote

from rich.console import Console

from unskew.cli.printing import print_blocks
from unskew.reports.contents import answer

BLOCKS = {"div", "p", "li", "dt", "dd", "th", "td", "h1", "h3", "h4", "figcaption", "summary"}


def printed(blocks):
    """The text that the terminal shows for these blocks, on one line."""
    console = Console(file=io.StringIO(), width=10_000)
    print_blocks(console, blocks)
    return " ".join(console.file.getvalue().split())


def answer_of(record):
    """The headline and the text of each part of the first screen, by title."""
    first_screen = answer(record)
    parts = {part.title: printed(part.blocks) for part in first_screen.parts if part.blocks}
    return {"headline": first_screen.headline, **parts}


class Page(HTMLParser):
    """The text of the first screen (`top`) and of each collapsible section, and every element."""

    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self.text = html, [], ""
        self._inside, self._open = None, []
        self._sections = [["top", ""]]
        self.feed(html)
        self.sections = {title: " ".join(text.split()) for title, text in self._sections}
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag in ("summary", "style", "script"):
            self._inside = tag
        if tag == "details":
            self._open.append(["", ""])
            self._sections.append(self._open[-1])

    def handle_endtag(self, tag):
        if tag == self._inside:
            self._inside = None
        if tag == "details":
            self._open.pop()
        if tag in BLOCKS:
            self.handle_data(" ")

    def handle_data(self, data):
        if self._inside in ("style", "script"):
            return
        self.text += data
        holders = self._open or self._sections[:1]
        if self._inside == "summary":
            *holders, titled = holders
            titled[0] += data
        for section in holders:
            section[1] += data

    def images(self, media_type):
        return [own for tag, own in self.elements if tag == "img" and own["src"].startswith(f"data:{media_type}")]

    def spreadsheets(self, prefix=""):
        """The rows of each CSV file whose name starts with `prefix`."""
        links = [own for _, own in self.elements if "download" in own and own["download"].startswith(prefix)]
        texts = [unquote(link["href"].partition(",")[2], encoding="utf-8-sig") for link in links]
        return [list(csv.DictReader(io.StringIO(text, newline=""))) for text in texts]

    def plots(self):
        return [base64.b64decode(image["src"].partition(",")[2]).decode() for image in self.images("image/svg")]
