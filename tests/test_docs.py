"""The docs' `sh` and `python` blocks are run, on small data and models. Of the rest, the flags are checked."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from scripts import results
from unskew.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(text):
    lines = [shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines() if "unskew " in line]
    return [words[words.index("unskew") + 1 :] for words in lines if "unskew" in words]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if {"sh", "python"} & {kind for kind, _ in blocks(page)}],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, desk, cli, request):
    for kind, text in blocks(page):
        if kind == "toml":
            Path("recipe.toml").write_text(text, encoding="utf-8")
        elif kind == "python":
            exec(text, {})
        elif kind == "sh":
            for words in commands(text):
                if words[0] == "export":
                    request.getfixturevalue("onnxruntime")
                done = cli(*words)
                assert done.exit_code == 0, (words, done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_flag_and_link_is_real(page):
    known = {
        name: {flag for one in c.params for flag in one.opts}
        for name, c in typer.main.get_command(app).commands.items()
    }
    for name, *words in (words for kind, text in blocks(page) if kind in ("sh", "console") for words in commands(text)):
        assert {word for word in words if word.startswith("--")} <= known[name]
    text = page.read_text(encoding="utf-8")
    assert set(re.findall(r"`(--[a-z-]+)", text)) <= set().union(*known.values(), ["--help"])
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_results_page_shows_the_result_files():
    assert results.page() == (ROOT / "docs/results.md").read_text(encoding="utf-8")
