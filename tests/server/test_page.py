"""The page of `annotate`, served by the real command on the loopback address."""

import http.client
import json
import os
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pandas as pd
import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LAPTOP = {"width": 1366, "height": 768}
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def start(table, tmp_path):
    """Call it to start the command, for its process and its address."""
    processes = []

    def started():
        flags = ["--attribute=site", "--values=North,South", "--budget=40", "--model=small-cnn", "--json"]
        command = [sys.executable, "-m", "unskew", "annotate", table, *flags, "--out", tmp_path / "run"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, **pipes, text=True, env=os.environ))
        return processes[-1], next(line.strip() for line in processes[-1].stderr if line.startswith("http://"))

    yield started
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def tab():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("needs Chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(viewport=LAPTOP)


def test_a_user_answers_by_keyboard_and_loses_nothing_to_a_reload_or_a_kill(start, tab, table, tmp_path):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    frame, progress, errors = pd.read_csv(table), tab.locator("#progress"), []
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("dialog", lambda dialog: errors.append(dialog.message))

    def shown():
        tiles = tab.locator(".tile")
        return [int(tile.get_attribute("data-row")) for tile in tiles.all()], tiles.all_inner_texts()

    def keys(rows):
        return "".join("1" if frame["hospital"][row] == "North" else "2" for row in rows)

    process, address = start()
    tab.goto(address)
    expect(progress).to_have_text("0 of 40 answered.")
    first, _ = shown()
    tab.keyboard.press("Enter")
    expect(tab.locator("#error")).to_contain_text("no value yet")
    tab.keyboard.type("0" + keys(first[1:5]) + "0u")
    expect(tab.locator(".tile[aria-current]")).to_have_attribute("data-row", str(first[5]))
    tab.fill("#new-value", HOSTILE)
    tab.keyboard.press("Enter")
    expect(tab.locator("#values")).to_contain_text(HOSTILE)
    expect(progress).to_have_text("5 of 40 answered.")
    before = shown()
    assert before[1][:6] == ["cannot tell", *frame["hospital"][first[1:5]], "no answer"]
    tab.reload()
    expect(progress).to_have_text("5 of 40 answered.")
    assert shown() == before

    process.kill()
    process.wait()
    tab.keyboard.type("1")
    expect(tab.locator("#error")).to_contain_text("not saved")
    assert shown() == before
    process, address = start()
    tab.goto(address)
    expect(progress).to_have_text("5 of 40 answered.")
    assert shown() == before

    tab.keyboard.type(keys(first[5:]))
    tab.keyboard.press("Enter")
    expect(tab.locator("#findings")).to_contain_text("held-out answers")
    second, guesses = shown()
    assert guesses == [f"{site}?" for site in frame["hospital"][second]]
    assert not {"healthy", "sick"} & set(tab.locator("body").inner_text().split())
    tab.set_viewport_size({"width": 390, "height": 844})
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390
    tab.keyboard.press("Enter")
    expect(tab.locator("#command")).to_be_visible()
    tab.click("#finish")
    expect(tab.locator("#ending")).to_contain_text("You can close this page")

    result = json.loads(process.communicate(timeout=60)[0])
    assert (result["answered"], result["command"], errors) == (39, tab.locator("#command").inner_text(), [])
    saved = pd.read_csv(tmp_path / "run/splits.csv").dropna(subset="site")
    assert set(saved.index) == {*first[1:], *second} and saved["site"].equals(saved["hospital"])
    assert "test" not in set(saved["split"])


def test_the_server_answers_only_its_own_page_and_shows_only_the_images_that_it_asks_about(start, table):
    address = urlsplit(start()[1])

    def request(path, body=None, **headers):
        connection = http.client.HTTPConnection(address.hostname, address.port)
        headers = {"Content-Type": "application/json"} | {
            name.replace("_", "-"): text for name, text in headers.items()
        }
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read()

    _, text = request(f"{address.path}state")
    state, test_row = json.loads(text), int(pd.read_csv(table).query("split == 'test'").index[0])
    row = state["tiles"][0]["row"]
    assert address.hostname == "127.0.0.1" and not any(word in text for word in (b"healthy", b"sick", b".png"))
    assert request(f"{address.path}images/{row}")[1][:2] == b"\xff\xd8"
    for path in ("/", "/state", "/other/state", f"{address.path}images/{test_row}", f"{address.path}static/../app.py"):
        assert request(path)[0] == 404, path

    answer = {"kind": "answer", "row": row, "value": "North", "revision": state["revision"]}
    refused = [
        request(f"{address.path}state", answer, Host="clinic.example")[0],
        request(f"{address.path}state", answer, Origin="http://clinic.example")[0],
        request(f"{address.path}state", answer, Content_Type="text/plain")[0],
        request(f"{address.path}state", answer | {"row": test_row})[0],
        request(f"{address.path}state", answer | {"value": "West"})[0],
        request(f"{address.path}state", answer | {"revision": -1})[0],
    ]
    assert refused == [400, 403, 415, 409, 409, 409]
    assert json.loads(request(f"{address.path}state")[1])["answered"] == 0
    assert json.loads(request(f"{address.path}state", answer)[1])["answered"] == 1
