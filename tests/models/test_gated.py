import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

import unskew
from tests.models.folders import transformers_folder


class RefusingHub(BaseHTTPRequestHandler):
    """Answers as the hub does to someone who is not logged in. Only lab/private is not gated."""

    def do_GET(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "RepoNotFound" if "private" in self.path else "GatedRepo")
        self.end_headers()

    do_HEAD = do_GET


def only_local(resolve):
    def checked(host, *args, **kwargs):
        assert host == "127.0.0.1"
        return resolve(host, *args, **kwargs)

    return checked


@pytest.fixture
def refusing_hub(tmp_path, monkeypatch):
    """The hub's cache holds lab/cached without its weights."""
    repository = tmp_path / "hub/models--lab--cached"
    folder = transformers_folder(repository / "snapshots" / ("a" * 40))
    (folder / "model.safetensors").unlink()
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_processor_type": "ViTImageProcessor"}))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(folder.name)
    with HTTPServer(("127.0.0.1", 0), RefusingHub) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("socket.getaddrinfo", only_local(socket.getaddrinfo))
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield
        server.shutdown()


@pytest.mark.parametrize(
    ("model", "cause"),
    [("lab/gated", "is gated"), ("lab/cached", "is gated"), ("test_resnet", "is gated"), ("lab/private", "is private")],
)
def test_a_model_that_needs_a_login_says_so(model, cause, refusing_hub, table, tmp_path):
    with pytest.raises(unskew.UnskewError, match=f"{cause}.*hf auth login"):
        unskew.train(table, model=model, out=tmp_path / "run")
