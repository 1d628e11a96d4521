"""The server: its threads, its control calls and its life cycle."""

from __future__ import annotations

import contextlib
import functools
import json
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING

from . import loading, output
from .main_thread import MainThread
from .timesheet import Timesheet
from .wsgi import Exchange, Source, read_exchange

if TYPE_CHECKING:
    from .asgi import Host

# The router writes this header in a request that has to wait for all others.
LIMIT_OF_ONE = b"\r\nX-Gitfn-Limit: 1\r\n"


class Gate:
    """Counts open requests, and makes those beyond the limit wait their turn."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._limit = self._arrived = self._left = self._waiting = 0

    def enter(self, limit: int) -> None:
        """Returns once there is a place. A limit of 0 means none."""
        with self._lock:
            self._limit = limit
            self._notify()
            self._arrived += 1
            ticket = self._arrived
            while self._limit != 0 and ticket > self._left + self._limit:
                self._wait()

    def leave(self) -> None:
        with self._lock:
            self._left += 1
            self._notify()

    def await_empty(self) -> None:
        with self._lock:
            while self._left != self._arrived:
                self._wait()

    def _wait(self) -> None:
        self._waiting += 1
        self._changed.wait()
        self._waiting -= 1

    def _notify(self) -> None:
        if self._waiting:
            self._changed.notify_all()


class Instance:
    """Has a thread for each connection.

    The load runs on the main thread, and so do requests while the limit is 1:
    signal handlers and objects such as an SQLite connection depend on that.
    Those requests stay unread until their turn, so that the router can still take them back.
    After the load of an ASGI application, its Host has the main thread and every request.

    Make it in the process that serves, since it opens files that a fork must not share.
    """

    def __init__(self) -> None:
        self._main = MainThread()
        self._gate = Gate()
        self._timesheet = Timesheet()
        self._function: Callable[[Exchange], None] | None = None
        self._asgi: Host | None = None
        self._spent = False
        self._own_sigterm: Callable[[int, FrameType | None], object] | None = None
        self._stopping = False

    def run(self) -> None:
        """Serves on the socket that is file 3."""
        output.install()
        listener = socket.socket(fileno=3)
        listener.set_inheritable(False)
        listener.setblocking(True)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        while not self._stopping:
            # An OSError is a load's whose caller has left, or comes from a signal's handler.
            with contextlib.suppress(OSError):
                self._main.run_next(expects_signal=bool(self._own_sigterm))
            if self._asgi:
                self._asgi.run()
                return
            self._adopt_sigterm()

    def _adopt_sigterm(self) -> None:
        """Makes the instance exit once a SIGTERM handler of the function's has run."""
        handler = signal.getsignal(signal.SIGTERM)
        if callable(handler) and handler != self._on_sigterm:
            self._own_sigterm = handler
            signal.signal(signal.SIGTERM, self._on_sigterm)

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        self._stopping = True
        self._main.wake()
        # The function's next handler can call this one, as the one before it.
        handler, self._own_sigterm = self._own_sigterm, None
        if handler:
            handler(number, frame)

    def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = listener.accept()
                if self._asgi and self._asgi.adopt(connection):
                    continue
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()
            except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                traceback.print_exc()
                time.sleep(0.1)

    def _serve(self, connection: socket.socket) -> None:
        connection.setblocking(True)  # The function can have set a default timeout.
        # After either error, the caller has left or does not speak HTTP.
        with connection, Source(connection) as source, contextlib.suppress(OSError, ValueError):
            while exchange := self._next_exchange(source):
                if exchange.was_served:
                    pass
                elif self._asgi:
                    self._asgi.serve(exchange)
                elif is_alone(exchange):
                    self._main.call(functools.partial(self._call, exchange))
                elif "HTTP_X_GITFN_VERSION" in exchange.environ:
                    self._call(exchange)
                else:
                    self._control(exchange)
                if not exchange.reusable:
                    break
                exchange.body.discard()
            connection.shutdown(socket.SHUT_RDWR)  # A forked process can hold it too.

    def _next_exchange(self, source: Source) -> Exchange | None:
        """Returns the next request that needs the connection's thread, or None at the end."""
        # The load can end while this waits for input.
        if LIMIT_OF_ONE not in source.look_ahead() or self._asgi or not self._function:
            return read_exchange(source.connection, source)
        last: Exchange | None = None

        def serve_next() -> bool:
            nonlocal last
            if self._stopping:
                return True  # The request stays unread, as the function has cleaned up.
            try:
                last = read_exchange(source.connection, source)
            except (OSError, ValueError):
                last = None
            if last is None or not is_alone(last):
                return False
            self._call(last)
            self._adopt_sigterm()
            # The rest of a body can be slow to come, so the connection's thread waits for that.
            return last.reusable and last.body.has_ended() and not source.has_buffered()

        self._main.lend(source.connection, serve_next)
        return last

    def _call(self, exchange: Exchange) -> None:
        exchange.was_served = True
        limit = int(exchange.environ.get("HTTP_X_GITFN_LIMIT", 0))
        self._gate.enter(limit)
        try:
            if (function := self._function) is None:
                exchange.reply("503 Service Unavailable", "no function is loaded")
            elif exchange.caller_left():
                exchange.refuse()
            elif limit == 1:
                self._timesheet.begin()
                try:
                    serve_marked(function, exchange, is_alone=True)
                finally:
                    self._timesheet.end()
            else:
                serve_marked(function, exchange, is_alone=False)
        except (OSError, ValueError):  # The caller has left, or its body cannot be read.
            exchange.reusable = False
        finally:
            self._gate.leave()

    def _control(self, exchange: Exchange) -> None:
        call = f"{exchange.environ['REQUEST_METHOD']} {exchange.environ['PATH_INFO']}"
        if call == "POST /drain":
            if self._function and not self._asgi:
                self._main.call(lambda: None)  # The requests that wait for it come first.
            self._gate.await_empty()
            exchange.reply("200 OK")
        elif call == "POST /timesheet":
            exchange.reply("200 OK", json.dumps(self._timesheet.report()))
        elif call == "POST /v2/specialize":
            message = json.load(exchange.environ["wsgi.input"])
            self._main.call(lambda: self._load(exchange, message))
        else:
            exchange.reply("404 Not Found")

    def _load(self, exchange: Exchange, message: loading.FunctionLoadRequest) -> None:
        if self._spent:
            exchange.reply("409 Conflict", "this instance has had its load")
            return
        self._spent = not message.get("rehearsal")
        self._function = None
        self._main.give_all_back()  # A control call on one of them must not wait for a request.
        try:
            loaded = loading.load(message)
        except BaseException as error:
            exchange.reply("500 Internal Server Error", loading.describe(error))
            return
        self._function, self._asgi = loaded.serve, loaded.asgi
        if not loaded.asgi:
            self._adopt_sigterm()
        concurrency = loaded.asgi.CONCURRENCY if loaded.asgi else 0
        answer = {
            "sample": loaded.sample,
            "warnings": loaded.warnings,
            "concurrency": concurrency,
            "takesAhead": not loaded.asgi,
        }
        exchange.reply("200 OK", json.dumps(answer))


def is_alone(exchange: Exchange) -> bool:
    """Reports whether a request is for the function, with a limit of 1."""
    environ = exchange.environ
    return environ.get("HTTP_X_GITFN_LIMIT") == "1" and "HTTP_X_GITFN_VERSION" in environ


def serve_marked(function: Callable[[Exchange], None], exchange: Exchange, is_alone: bool) -> None:
    """Serves a request, with its ID on all that it prints."""
    lines = output.Lines(exchange.environ.get("HTTP_X_REQUEST_ID", ""))
    token = output.current.set(lines)
    output.Stream.only_request = lines if is_alone else None
    try:
        function(exchange)
    finally:
        output.Stream.only_request = None
        output.current.reset(token)
        lines.finish()
