"""HTTP/1.1 on one connection, for a WSGI application.

The only client is gitfn's router, which has checked what it forwards.
"""

from __future__ import annotations

import functools
import io
import socket
import sys
from collections.abc import Callable, Iterable
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from . import output

Environ = dict[str, Any]
Headers = list[tuple[str, str]]
Application = Callable[[Environ, Callable[..., Any]], Iterable[bytes]]

TEXT = ("Content-Type", "text/plain; charset=utf-8")
REASONS = {status.value: status.phrase for status in HTTPStatus}
PARAMETER_PREFIX = "HTTP_X_FISSION_PARAMS_"
# A body that has to be measured is kept in memory up to this size, and then in a file.
MAX_IN_MEMORY = 1 << 20
# A request that the router sends ahead has to fit in one read.
BUFFER_BYTES = 8 << 10
END_OF_HEAD = b"\r\n\r\n"
# The router sends a request that gets this answer to another instance.
REFUSAL = b"HTTP/1.1 429 Too Many Requests\r\nX-Gitfn-Undelivered: true\r\nContent-Length: 0\r\n\r\n"
# An application cannot send these. It could pass on the last from a call of its own, and run twice.
OWN_HEADERS = ("transfer-encoding", "connection", "x-gitfn-undelivered")
# What is the same in every request's environ.
CONSTANTS: Environ = {
    "SCRIPT_NAME": "",
    "wsgi.version": (1, 0),
    "wsgi.input_terminated": True,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}


class Disconnected(ConnectionError):
    """The caller has left."""


class Input(io.RawIOBase):
    """The bytes of a connection. While it is paused, it has none ready."""

    is_paused = False

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        return None if self.is_paused else self._connection.recv_into(buffer)


class Source(io.BufferedReader):
    """A connection's input, which can be looked at without taking it from the kernel."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self._input = connection, Input(connection)
        super().__init__(self._input, BUFFER_BYTES)

    def has_buffered(self) -> bool:
        self._input.is_paused = True
        buffered = self.peek()
        self._input.is_paused = False
        return bool(buffered)

    def look_ahead(self) -> bytes:
        """Waits for input, and returns its start. It returns nothing if that was read already."""
        return b"" if self.has_buffered() else self.connection.recv(BUFFER_BYTES, socket.MSG_PEEK)


class Body(io.RawIOBase):
    """A request's body, of a known length or in chunks."""

    def __init__(self, source: io.BufferedReader, environ: Environ) -> None:
        self._source = source
        self._chunked = "HTTP_TRANSFER_ENCODING" in environ
        self._left = 0 if self._chunked else int(environ.get("CONTENT_LENGTH", 0))

    def readable(self) -> bool:
        return True

    def has_ended(self) -> bool:
        return not self._left and not self._chunked

    def readinto(self, buffer: Any) -> int:
        if self._left == 0 and self._chunked:
            self._next_chunk()
        if self._left == 0:
            return 0
        count = self._source.readinto1(memoryview(buffer)[: self._left])
        if count == 0:
            raise Disconnected("the request's body was cut short")
        self._left -= count
        return count

    def _next_chunk(self) -> None:
        line = self._source.readline()
        if line == b"\r\n":  # The end of the chunk before.
            line = self._source.readline()
        if not line.endswith(b"\n"):
            raise Disconnected("the request's body was cut short")
        self._left = int(line.partition(b";")[0], 16)
        if self._left == 0:
            self._chunked = False
            while self._source.readline().strip():  # Trailers.
                pass

    def discard(self) -> None:
        """Skips what the function has not read, to reach the next request."""
        while not self.has_ended():
            self.readinto(bytearray(1 << 16))


NO_BODY = Body(io.BufferedReader(io.BytesIO()), {})


class Exchange:
    """One request and its answer."""

    reusable = True
    # This is false for a request that the main thread has read, and has left for another to serve.
    was_served = False
    _status = ""
    _headers: Headers
    _begun = _chunked = _bodiless = False
    _left: int | None = None

    def __init__(self, connection: socket.socket, source: io.BufferedReader, head: bytes) -> None:
        """head is the request line and the headers, without the empty line."""
        self.connection, self.source = connection, source
        request_line, *self._lines = head.decode("latin-1").split("\r\n")
        environ = self.environ = make_environ(request_line, self._lines)
        if "CONTENT_LENGTH" in environ or "HTTP_TRANSFER_ENCODING" in environ:
            self.body = Body(source, environ)
            environ["wsgi.input"] = io.BufferedReader(self.body)
        else:
            self.body = NO_BODY
            environ["wsgi.input"] = io.BytesIO()

    @property
    def fields(self) -> Headers:
        """The request's headers, with their names as they were sent."""
        parts = (line.partition(":") for line in self._lines)
        return [(name, value.strip(" \t")) for name, _, value in parts]

    def caller_left(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def wants_websocket(self) -> bool:
        return str(self.environ.get("HTTP_UPGRADE", "")).lower() == "websocket"

    def restore_path(self) -> None:
        """Puts back the prefix of the route, which the router may have stripped."""
        target = self.environ.get("HTTP_X_FISSION_FULL_URL")
        if target and target != self.environ["REQUEST_URI"]:
            self.environ.update(target_variables(target))

    def measure_body(self) -> None:
        """Reads a body that comes in chunks, for code that needs its length."""
        if self.environ.pop("HTTP_TRANSFER_ENCODING", None) is None:
            return
        import shutil
        import tempfile

        copy = tempfile.SpooledTemporaryFile(MAX_IN_MEMORY)
        shutil.copyfileobj(self.environ["wsgi.input"], copy)
        length = str(copy.tell())
        copy.seek(0)
        self.environ.update({"wsgi.input": copy, "CONTENT_LENGTH": length})
        self._lines = [line for line in self._lines if not line.startswith("Transfer-Encoding:")]
        self._lines.append(f"Content-Length: {length}")

    def reply(self, status: str, text: str = "") -> None:
        content = text.encode(errors="backslashreplace")
        self._status, self._headers = status, [TEXT, ("Content-Length", str(len(content)))]
        self.write(content)

    def refuse(self) -> None:
        """Tells the router that the function has not got the request."""
        self.reusable = False
        self._send(REFUSAL)

    def run(self, application: Application) -> None:
        """Answers with the application. What it raises gives a 500 and a logged stack."""
        try:
            result = application(self.environ, self.start_response)
            try:
                for chunk in result:
                    self.write(chunk)
            finally:
                if hasattr(result, "close"):
                    result.close()
            self.end()
        except Disconnected:
            self.reusable = False
        except BaseException as error:
            # This is how an application says that it has used the socket itself.
            if isinstance(error, StopIteration) and "gunicorn.socket" in self.environ:
                return
            output.report(error)
            self.fail()

    def end(self) -> None:
        """Completes the answer."""
        if not self._begun:
            self.write(b"")
        if self._chunked:
            self._send(b"0\r\n\r\n")
        if self._left:
            self.reusable = False

    def fail(self) -> None:
        """Answers 500, or cuts the connection, since half an answer must not pass for a whole one."""
        if self._begun:
            self.reusable = False
        else:
            self.reply("500 Internal Server Error", "Internal server error")

    def start_response(self, status: str, headers: Headers, exc_info: Any = None) -> Callable[[bytes], None]:
        """Is WSGI's function of that name, as PEP 3333 describes it."""
        if exc_info and self._begun:
            raise exc_info[1].with_traceback(exc_info[2])
        if self._status and not exc_info:
            raise RuntimeError("the application called start_response twice")
        self._status, self._headers = status, headers
        return self.write

    def _head(self) -> bytes:
        if not self._status:
            raise RuntimeError("the application did not call start_response")
        code = self._status.partition(" ")[0]
        if not (code.isdigit() and 200 <= int(code) <= 999):
            raise ValueError(f"the handler gave the status {self._status!r}; use a number from 200 to 599")
        lines = [f"HTTP/1.1 {self._status}"]
        length = None
        for name, value in self._headers:
            lower = name.lower()
            if lower == "content-length":
                length = int(value)
            if lower not in OWN_HEADERS:
                lines.append(f"{name}: {value}")
        text = "".join(lines)
        if "\r" in text or "\n" in text:
            raise ValueError("a header holds a line break")
        self._bodiless = self.environ["REQUEST_METHOD"] == "HEAD" or code in ("204", "304")
        self._left = None if self._bodiless else length
        self._chunked = length is None and not self._bodiless
        if self._chunked:
            lines.append("Transfer-Encoding: chunked")
        return "\r\n".join([*lines, "\r\n"]).encode("latin-1")

    def write(self, chunk: bytes) -> None:
        if isinstance(chunk, str):
            raise TypeError("the application gave a str as its body; encode it as bytes")
        head = b"" if self._begun else self._head()
        if self._left is not None:
            chunk = chunk[: self._left]
            self._left -= len(chunk)
        if self._bodiless:
            chunk = b""
        elif self._chunked and chunk:
            chunk = b"%x\r\n%b\r\n" % (len(chunk), chunk)
        data = head + chunk
        self._begun = True
        if data:
            self._send(data)

    def _send(self, data: bytes) -> None:
        try:
            self.connection.sendall(data)
        except OSError as error:
            raise Disconnected from error


def read_exchange(connection: socket.socket, source: io.BufferedReader) -> Exchange | None:
    """Reads the head of the next request. It returns None if the connection has ended."""
    buffered = source.peek()
    if not buffered:
        return None
    end = buffered.find(END_OF_HEAD)
    if end >= 0:
        source.read(end + len(END_OF_HEAD))
        return Exchange(connection, source, buffered[:end])
    lines = []  # The head is larger than the buffer, or comes in pieces.
    while (line := source.readline()) != b"\r\n":
        if not line:
            raise Disconnected
        lines.append(line)
    return Exchange(connection, source, b"".join(lines).removesuffix(b"\r\n"))


def make_environ(request_line: str, header_lines: list[str]) -> Environ:
    environ = CONSTANTS.copy()
    environ["REQUEST_METHOD"], target, environ["SERVER_PROTOCOL"] = request_line.split(" ")
    environ.update(target_variables(target))
    environ["wsgi.errors"] = sys.stderr
    for line in header_lines:
        name, _, value = line.partition(":")
        key = environ_key(name)
        if key in environ:
            environ[key] += ("; " if key == "HTTP_COOKIE" else ",") + value.strip(" \t")
        elif key:
            environ[key] = value.strip(" \t")
    is_secure = environ.get("HTTP_X_FORWARDED_PROTO") == "https"
    host, port = host_and_port(environ.get("HTTP_HOST", "localhost"), is_secure)
    environ["wsgi.url_scheme"] = "https" if is_secure else "http"
    environ["SERVER_NAME"], environ["SERVER_PORT"] = host, str(port)
    environ["REMOTE_ADDR"] = client_address(environ.get("HTTP_X_FORWARDED_FOR", ""))
    return environ


@functools.lru_cache(256)
def environ_key(header: str) -> str:
    """Returns the key of a header, or "" for one that is left out."""
    # Skip names with an underscore: in WSGI, X_Gitfn_Revision would look like X-Gitfn-Revision.
    # A route parameter's name can have one, but only the router sets those.
    if "_" in header and not header.startswith("X-Fission-Params-"):
        return ""
    key = header.upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else "HTTP_" + key


def target_variables(target: str) -> Environ:
    path, _, query = target.partition("?")
    return {
        "REQUEST_URI": target, "RAW_URI": target, "PATH_INFO": unquote(path, "latin-1"), "QUERY_STRING": query,
    }


@functools.lru_cache(16)
def host_and_port(host: str, is_secure: bool) -> tuple[str, int]:
    name, colon, port = host.rpartition(":")
    if colon and port.isdecimal() and len(port) <= 5:
        return name, int(port)
    return host, 443 if is_secure else 80


def client_address(forwarded_for: str) -> str:
    return forwarded_for.rpartition(",")[2].strip() or "127.0.0.1"


def status_line(status: int | str) -> str:
    """Adds the reason to a status that is only a number."""
    if isinstance(status, str) and not status.strip().isdigit():
        return status.strip()
    return f"{int(status)} {REASONS.get(int(status), 'Unknown')}"


class RouteParameters(dict[str, str]):
    """A route's parameters. They come as headers, so the case of their names is lost."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(folded(name))

    def __contains__(self, name: object) -> bool:
        return super().__contains__(folded(str(name)))

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(folded(name), default)


def folded(name: str) -> str:
    return name.lower().replace("-", "_")


def route_parameters(environ: Environ) -> RouteParameters:
    return RouteParameters(
        (key.removeprefix(PARAMETER_PREFIX).lower(), value.encode("latin-1").decode(errors="replace"))
        for key, value in environ.items()
        if key.startswith(PARAMETER_PREFIX)
    )
