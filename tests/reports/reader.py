"""A page as its reader meets it."""

import base64
import csv
import io
from html.parser import HTMLParser
from urllib.parse import unquote

BLOCKS = {"div", "p", "li", "dt", "dd", "th", "td", "h1", "h2", "h3", "caption", "figcaption", "summary"}


class Page(HTMLParser):
    """The text under each heading, and every element."""

    def __init__(self, html):
        super().__init__()
        self.html, self.elements = html, []
        self._inside, self._parts = None, [["top", ""]]
        self.feed(html)
        self.sections = {title: " ".join(text.split()) for title, text in self._parts}
        self.text = " ".join(f"{title} {text}" for title, text in self.sections.items())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))
        if tag in ("h2", "style", "script"):
            self._inside = tag
        if tag == "h2":
            self._parts.append(["", ""])

    def handle_endtag(self, tag):
        if tag == self._inside:
            self._inside = None
        self._parts[-1][1] += " " * (tag in BLOCKS)

    def handle_data(self, data):
        if self._inside not in ("style", "script"):
            self._parts[-1][self._inside != "h2"] += data

    def images(self, media_type):
        return [own for tag, own in self.elements if tag == "img" and own["src"].startswith(f"data:{media_type}")]

    def spreadsheets(self, prefix=""):
        """The rows of each CSV file whose name starts with `prefix`."""
        links = [own for _, own in self.elements if "download" in own and own["download"].startswith(prefix)]
        texts = [unquote(link["href"].partition(",")[2], encoding="utf-8-sig") for link in links]
        return [list(csv.DictReader(io.StringIO(text, newline=""))) for text in texts]

    def plots(self):
        return [base64.b64decode(image["src"].partition(",")[2]).decode() for image in self.images("image/svg")]
