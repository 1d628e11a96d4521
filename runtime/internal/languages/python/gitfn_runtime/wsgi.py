"""HTTP/1.1 on one connection, for a WSGI application.

The only client is gitfn's router, which has checked what it forwards.
"""

from __future__ import annotations

import io
import socket
import sys
import traceback
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

Environ = dict[str, Any]
Headers = list[tuple[str, str]]
Application = Callable[[Environ, Callable[..., Any]], Iterable[bytes]]

TEXT = ("Content-Type", "text/plain; charset=utf-8")


class Disconnected(ConnectionError):
    """The caller has left."""


class Body(io.RawIOBase):
    """A request's body, of a known length or in chunks."""

    def __init__(self, source: io.BufferedReader, environ: Environ) -> None:
        self._source = source
        self._chunked = "HTTP_TRANSFER_ENCODING" in environ
        self._left = 0 if self._chunked else int(environ.get("CONTENT_LENGTH", 0))

    def readable(self) -> bool:
        return True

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
        while self._left or self._chunked:
            self.readinto(bytearray(1 << 16))


class Exchange:
    """One request and its answer."""

    def __init__(self, connection: socket.socket, source: io.BufferedReader, request_line: bytes) -> None:
        self.connection, self.source = connection, source
        self.reusable = True
        self.environ = read_head(source, request_line)
        self.body = Body(source, self.environ)
        self.environ["wsgi.input"] = io.BufferedReader(self.body)
        self._status = ""
        self._headers: Headers = []
        self._begun = self._chunked = self._bodiless = False
        self._left: int | None = None

    def caller_left(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def reply(self, status: str, text: str = "") -> None:
        content = text.encode(errors="backslashreplace")
        self._start_response(status, [TEXT, ("Content-Length", str(len(content)))])
        self._write(content)

    def run(self, application: Application) -> None:
        """Answers with the application. What it raises gives a 500 and a logged stack."""
        try:
            result = application(self.environ, self._start_response)
            try:
                for chunk in result:
                    self._write(chunk)
            finally:
                if hasattr(result, "close"):
                    result.close()
            self._write(b"")
            if self._chunked:
                self._send(b"0\r\n\r\n")
            if self._left:
                self.reusable = False
        except Disconnected:
            self.reusable = False
        except BaseException:
            traceback.print_exc()
            if self._begun:
                self.reusable = False  # Half an answer must not pass for a whole one.
            else:
                self.reply("500 Internal Server Error", "Internal server error")

    def _start_response(self, status: str, headers: Headers, _error: object = None) -> Callable[[bytes], None]:
        self._status, self._headers = status, headers
        return self._write

    def _head(self) -> bytes:
        lines = [f"HTTP/1.1 {self._status}"]
        length = None
        for name, value in self._headers:
            if name.lower() == "content-length":
                length = int(value)
            if name.lower() not in ("transfer-encoding", "connection"):
                lines.append(f"{name}: {value}")
        if any("\r" in line or "\n" in line for line in lines):
            raise ValueError("a header holds a line break")
        self._bodiless = self.environ["REQUEST_METHOD"] == "HEAD" or self._status[:3] in ("204", "304")
        self._left = None if self._bodiless else length
        self._chunked = length is None and not self._bodiless
        if self._chunked:
            lines.append("Transfer-Encoding: chunked")
        return "\r\n".join([*lines, "\r\n"]).encode("latin-1")

    def _write(self, chunk: bytes) -> None:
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


def read_head(source: io.BufferedReader, request_line: bytes) -> Environ:
    method, target, protocol = request_line.decode("latin-1").rstrip("\r\n").split(" ")
    path, _, query = target.partition("?")
    environ: Environ = {
        "REQUEST_METHOD": method,
        "REQUEST_URI": target,
        "SCRIPT_NAME": "",
        "PATH_INFO": unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": protocol,
        "wsgi.version": (1, 0),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    while (line := source.readline()) != b"\r\n":
        if not line:
            raise Disconnected
        name, _, value = line.decode("latin-1").partition(":")
        # Skip names with an underscore: in WSGI, X_Gitfn_Revision would look like
        # X-Gitfn-Revision. A route parameter's name can have one, but only the router sets
        # those.
        if "_" in name and not name.startswith("X-Fission-Params-"):
            continue
        key, value = name.upper().replace("-", "_"), value.strip(" \t\r\n")
        if key not in ("CONTENT_TYPE", "CONTENT_LENGTH"):
            key = "HTTP_" + key
        environ[key] = environ[key] + ("; " if key == "HTTP_COOKIE" else ", ") + value if key in environ else value
    environ["wsgi.url_scheme"] = "https" if environ.get("HTTP_X_FORWARDED_PROTO") == "https" else "http"
    environ["REMOTE_ADDR"] = environ.get("HTTP_X_FORWARDED_FOR", "127.0.0.1").rpartition(",")[2].strip()
    return environ
