"""Serves requests with a handler: through Flask where the code has imported it, else without."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from http import HTTPStatus
from types import CoroutineType, FunctionType
from typing import Any

from .wsgi import Application, Environ, Exchange, Headers

HTML = "text/html; charset=utf-8"
SOCKET_NAMES = ("ws", "websocket", "socket", "sock", "conn", "connection")
REQUEST_NAMES = ("event", "request", "req", "environ", "context", "ctx")
REASONS = {status.value: status.phrase for status in HTTPStatus}


def adapt(handler: Callable[..., Any]) -> Callable[[Exchange], None]:
    """Returns what serves one request."""

    def view() -> Any:
        result = handler()
        if isinstance(result, CoroutineType):
            from . import coroutines

            return coroutines.run(result)
        return result

    application = with_flask(view) if "flask" in sys.modules else without_flask(view)
    takes_socket = serves_websockets(handler)

    def serve(exchange: Exchange) -> None:
        if takes_socket and exchange.environ.get("HTTP_UPGRADE", "").lower() == "websocket":
            from . import websocket

            websocket.serve(exchange, handler)
        else:
            exchange.run(application)

    return serve


def serves_websockets(handler: Callable[..., Any]) -> bool:
    """Tells fn(ws, clients) from other handlers with two parameters."""
    if not isinstance(handler, FunctionType) or handler.__code__.co_argcount != 2:
        return False
    first, second = handler.__code__.co_varnames[:2]
    if first in SOCKET_NAMES or second == "clients":
        return True
    # A handler whose parameters are both optional can answer an ordinary request.
    return first not in REQUEST_NAMES and len(handler.__defaults__ or ()) < 2


def with_flask(view: Callable[[], Any]) -> Application:
    flask = sys.modules["flask"]
    app = flask.Flask("function", static_folder=None, root_path=".", instance_path="/nonexistent")
    app.logger.setLevel("INFO")
    # Rules with no methods take every method.
    app.url_map.merge_slashes = False
    app.url_map.converters["anything"] = type(
        "Anything", (app.url_map.converters["path"],), {"regex": "(?s:.*)", "part_isolating": False}
    )
    app.url_map.add(app.url_rule_class("/<anything:path>", endpoint="handler"))
    app.view_functions["handler"] = lambda path: view()
    wsgi_app: Application = app
    return wsgi_app


def without_flask(view: Callable[[], Any]) -> Application:
    def serve(environ: Environ, start_response: Callable[..., Any]) -> Iterable[bytes]:
        body, status, extra = split(view())
        if callable(body):  # A WSGI application, such as a Response of Werkzeug's.
            response: Iterable[bytes] = body(environ, start_response)
            return response
        content_type, content = HTML, body
        if isinstance(body, (dict, list)):
            content_type, content = "application/json", to_json(body)
        if isinstance(content, (str, bytes, bytearray)):
            content = [to_bytes(content)]
            headers = [("Content-Length", str(len(content[0])))]
        elif isinstance(content, Iterator):
            content, headers = stream(content), []
        else:
            raise TypeError(
                f"the handler returned {type(body).__name__}; "
                "return a str, bytes, dict, list, generator or (body, status, headers)"
            )
        headers += [header for header in extra if not (headers and header[0].lower() == "content-length")]
        if not any(name.lower() == "content-type" for name, _ in headers):
            headers.append(("Content-Type", content_type))
        start_response(status, headers)
        chunks: Iterable[bytes] = content
        return chunks

    return serve


def split(result: Any) -> tuple[Any, str, Headers]:
    """Takes a body, (body, status), (body, headers) or (body, status, headers)."""
    body, status, headers = result, 200, ()
    if isinstance(result, tuple) and len(result) == 2 and not isinstance(result[1], (int, str)):
        body, headers = result
    elif isinstance(result, tuple) and len(result) == 2:
        body, status = result
    elif isinstance(result, tuple):
        body, status, headers = result
    code = int(status.partition(" ")[0] if isinstance(status, str) else status)
    if not 200 <= code <= 599:
        raise ValueError(f"the handler gave the status {status}; use a number from 200 to 599")
    pairs: Iterable[tuple[object, object]] = headers.items() if isinstance(headers, Mapping) else headers or ()
    flat = [
        (str(name), str(each))
        for name, value in pairs
        for each in (value if isinstance(value, (list, tuple)) else [value])
    ]
    return body, f"{code} {REASONS.get(code, 'Unknown')}", flat


def stream(chunks: Iterator[Any]) -> Iterator[bytes]:
    try:
        yield from map(to_bytes, chunks)
    finally:
        if hasattr(chunks, "close"):
            chunks.close()


def to_bytes(chunk: str | bytes | bytearray) -> bytes:
    return chunk.encode() if isinstance(chunk, str) else bytes(memoryview(chunk))


def to_json(value: object) -> str:
    """Writes JSON as Flask does, so that an answer does not change when the code starts to import it."""
    return json.dumps(value, default=plain_value, sort_keys=True, separators=(",", ":")) + "\n"


def plain_value(value: Any) -> object:
    import dataclasses
    import datetime
    import decimal
    import email.utils
    import uuid

    if isinstance(value, datetime.date):
        moment = value if isinstance(value, datetime.datetime) else datetime.datetime.combine(value, datetime.time())
        utc = datetime.timezone.utc
        moment = moment.astimezone(utc) if moment.tzinfo else moment.replace(tzinfo=utc)
        return email.utils.format_datetime(moment, usegmt=True)
    if isinstance(value, (decimal.Decimal, uuid.UUID)):
        return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
