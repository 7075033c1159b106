"""Serving the page of `annotate` on the loopback address.

Every address starts with a secret token. The page is told neither an image's label nor its path, which may hold it.
"""

import io
import secrets
import socket
import threading
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import flask
from PIL import Image
from pydantic import BaseModel, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import WSGIRequestHandler, make_server

from unskew.diagnosis.annotate import ROUND, Action, Annotator, checked_values
from unskew.diagnosis.examples import JPEG
from unskew.errors import UnskewError
from unskew.feedback import ask_user
from unskew.reports.annotate import findings
from unskew.results import AnnotationSummary
from unskew.runs.answers import AnswerLog

HOST = "127.0.0.1"
PICTURE_SIZE = 448
MAX_REQUEST_BYTES = 2**16
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Request(BaseModel):
    """What the page asks for. `revision` is that of the state that it shows."""

    kind: Literal["answer", "confirm", "add", "undo", "more", "finish"]
    revision: int
    row: int = -1
    value: str | None = None


class Session:
    """Applies the page's requests to an annotation, one at a time, and records each before it counts."""

    def __init__(self, annotator: Annotator, log: AnswerLog, budget: int, command: str) -> None:
        self.annotator, self.log, self.budget, self.command = annotator, log, budget, command
        self.lock, self.finished = threading.Lock(), threading.Event()
        self.revision = secrets.randbelow(2**31)  # so that a page of an earlier session is out of date
        self._start: tuple[Annotator, AnnotationSummary] | None = None
        if not annotator.round and self._next_count(0):
            self._record(annotator.finishing_round({}, self._next_count(0)))

    def state(self) -> dict[str, Any]:
        """Return what the page shows. Guesses and figures change only when a round ends."""
        annotator = self.annotator
        answers, (before, summary) = annotator.answers("user"), self._at_start_of_round()
        guesses = self._guesses(before)
        tiles = [
            {"row": row, "answered": row in answers, "value": answers.get(row, guesses.get(row))}
            for row in annotator.round
        ]
        return {
            "attribute": annotator.attribute,
            "values": annotator.values,
            "tiles": tiles,
            "answered": len(answers),
            "budget": max(self.budget, len(answers.keys() | set(annotator.round))),
            "findings": findings(summary) if summary.answered else [],
            "command": self.command,
            "can_undo": self._can_undo,
            "revision": self.revision,
        }

    def apply(self, request: Request) -> None:
        annotator = self.annotator
        if request.kind == "answer":
            if request.row not in annotator.round:
                raise UnskewError("That image is not in this round.")
            self._record(annotator.action({request.row: request.value}))
        elif request.kind == "confirm" and annotator.round:
            answered, guesses = annotator.answers("user"), self._guesses(self._at_start_of_round()[0])
            confirmed = {row: guesses.get(row) for row in annotator.round if row not in answered}
            if None in confirmed.values():
                raise UnskewError("Some images have no value yet. Give each one, or choose “cannot tell”.")
            self._record(annotator.finishing_round(confirmed, self._next_count(len(confirmed))))
        elif request.kind == "more" and not annotator.round:
            self._record(annotator.finishing_round({}, ROUND))
        elif request.kind == "add":
            self._record(Action(added_value=checked_values([*annotator.values, request.value or ""])[-1]))
        elif request.kind == "undo" and self._can_undo:
            self.log.append(None)
            annotator.actions.pop()
        self.revision += 1

    @property
    def _can_undo(self) -> bool:
        """The first round, and what came before it, stay."""
        return any(action.next_round is not None for action in self.annotator.actions[:-1])

    def _next_count(self, added: int) -> int:
        return max(0, min(ROUND, self.budget - len(self.annotator.answers("user")) - added))

    def _record(self, action: Action) -> None:
        self.log.append(action)
        self.annotator.actions.append(action)

    def _at_start_of_round(self) -> tuple[Annotator, AnnotationSummary]:
        actions = self.annotator.actions
        end = max(
            (index + 1 for index, action in enumerate(actions) if action.next_round is not None), default=len(actions)
        )
        if self._start is None or self._start[0].actions != actions[:end]:
            before = replace(self.annotator, actions=actions[:end])
            self._start = before, before.summary()
        return self._start

    def _guesses(self, before: Annotator) -> dict[int, str | None]:
        inference = before.inference()
        return {row: before.values[inference.values[row]] for row in before.round} if inference else {}


def make_app(session: Session, token: str) -> flask.Flask:
    app = flask.Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES)

    @app.before_request
    def refuse_other_origins() -> None:
        if flask.request.origin not in (None, flask.request.host_url.rstrip("/")):
            flask.abort(403)

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[dict[str, str], int]:
        return {"error": f"{error.name}. Open the address that unskew annotate printed."}, error.code or 500

    @app.get(f"/{token}/")
    def page() -> flask.Response:
        return app.send_static_file("page.html")

    @app.get(f"/{token}/images/<int:row>")
    def image(row: int) -> flask.Response:
        if row not in session.annotator.round:
            flask.abort(404)
        images, file = session.annotator.data.images, io.BytesIO()
        with session.lock:  # a user's data set may not be safe for threads
            height, width = images.shape(row)
            picture = Image.fromarray(images.read(row, min(PICTURE_SIZE, max(height, width))))
        scale = picture.width / max(height, width)
        picture.resize((max(1, round(width * scale)), max(1, round(height * scale)))).save(file, "JPEG", **JPEG)
        return flask.Response(file.getvalue(), mimetype="image/jpeg")

    @app.get(f"/{token}/state")
    def state() -> dict[str, Any]:
        with session.lock:
            return session.state()

    @app.post(f"/{token}/state")
    def change() -> flask.Response:
        with session.lock:
            try:
                request = Request.model_validate(flask.request.get_json())
                if request.revision != session.revision:
                    raise UnskewError("This page was out of date, so that was not saved. It is current now.")
                session.apply(request)
            except (UnskewError, ValidationError, OSError) as error:
                problem = f"That was not saved: {error}" if isinstance(error, OSError) else str(error)
                return flask.make_response(session.state() | {"error": problem}, 409)
            response = flask.make_response(session.state() | {"finished": request.kind == "finish"})
        if request.kind == "finish":
            response.call_on_close(session.finished.set)
        return response

    return app


class _QuietHandler(WSGIRequestHandler):
    def log(self, *_: object) -> None:
        """Log no request, since its address holds the token."""


def serve(session: Session, port: int) -> None:
    """Serve the page until the user finishes there, or presses Ctrl-C."""
    token = secrets.token_urlsafe(16)
    try:
        listening = socket.create_server((HOST, port))
    except OSError as error:
        raise UnskewError(f"--port {port} cannot be used: {error.strerror}. Give another, or leave it out.") from error
    app = make_app(session, token)
    with listening:
        server = make_server(HOST, port, app, threaded=True, request_handler=_QuietHandler, fd=listening.fileno())
        address = f"http://{HOST}:{listening.getsockname()[1]}/{token}/"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    ask_user(f"Open this address to answer. Every answer is saved at once, and Ctrl-C stops.\n{address}")
    try:
        with suppress(KeyboardInterrupt):
            while not session.finished.wait(0.2):  # on Windows, Ctrl-C interrupts only a wait with a timeout
                pass
    finally:
        server.shutdown()
        server.server_close()
