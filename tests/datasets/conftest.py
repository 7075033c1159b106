import functools
import http.server
import threading
from urllib.parse import urlsplit

import pytest
import requests

from unskew.data.settings import DataSettings
from unskew.datasets.opening import open_data


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    """A test that would reach a real address fails before it does."""
    send = requests.Session.send

    def guarded(session, request, **options):
        if urlsplit(request.url).hostname != "127.0.0.1":
            pytest.fail(f"the test asked for {request.url}")
        return send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def opened():
    """Call it as `open_data`, with the settings spelt out."""
    return lambda data, root=None, **flags: open_data(DataSettings(data=str(data), root=root, **flags))


@pytest.fixture
def group_sizes():
    """Call it for one split's rows by (label, attribute value)."""

    def count(dataset, split):
        part = dataset.take(dataset.where(split))
        return part.rows.groupby([part.rows["label"], part.attributes.iloc[:, 0]]).size().to_dict()

    return count


class Handler(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        self.server.asked.append(self.path.rpartition("/")[2])
        content = source.read()
        output.write(content[: len(content) // 2] if self.server.breaks_off else content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path):
    """Serves `server.folder` at `server.url`, and lists the files it sent in `server.asked`."""
    folder = tmp_path / "served"
    folder.mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        server.asked, server.breaks_off = [], False
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()
