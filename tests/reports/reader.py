"""A page as its reader meets it."""

import base64
from html.parser import HTMLParser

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
        if tag in ("h2", "style"):
            self._inside = tag
        if tag == "h2":
            self._parts.append(["", ""])

    def handle_endtag(self, tag):
        if tag == self._inside:
            self._inside = None
        self._parts[-1][1] += " " * (tag in BLOCKS)

    def handle_data(self, data):
        if self._inside != "style":
            self._parts[-1][self._inside != "h2"] += data

    def images(self, media_type):
        return [own for tag, own in self.elements if tag == "img" and own["src"].startswith(f"data:{media_type}")]

    def plots(self):
        return [base64.b64decode(image["src"].partition(",")[2]).decode() for image in self.images("image/svg")]
