"""Runs an ASGI application: its event loop, its lifespan, and gitfn's protocol in front of it.

HTTP and WebSockets are uvicorn's work where that is installed, and otherwise asgi_bridge's.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
import importlib
import inspect
import signal
import socket
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from typing import Any
from urllib.parse import unquote

from . import asgi_bridge, output
from .asgi_bridge import Application, Message, Receive, Send
from .entrypoints import EntryError
from .websocket import FAILED, MAX_MESSAGE
from .wsgi import Exchange, client_address, host_and_port

# After SIGTERM, what still runs has this many seconds before the lifespan's shutdown.
STOP_PATIENCE = 5
# The router decides how long a connection stays, and how large a request's headers can be.
KEEP_ALIVE_SECONDS = 365 * 24 * 3600
MAX_HEAD = 16 << 20


class Host:
    """Is made, and then run, on the main thread. Making it runs the application's startup."""

    # How many requests an instance takes at once, unless the Function says otherwise.
    # poolmgr spreads a function over the cores only if this is its own default, v1.DefaultRequests.
    CONCURRENCY = 80

    def __init__(self, application: Application) -> None:
        has_uvicorn = find_spec("uvicorn") is not None
        self._loop = event_loop(prefer_uvloop=has_uvicorn)
        asyncio.set_event_loop(self._loop)
        self._stopping = asyncio.Event()
        self._lifespan = Lifespan(application)
        self._front = Front(application, self._lifespan.state)
        self._new_protocol = uvicorn_protocols(self._front, self.serve) if has_uvicorn else None
        self._loop.run_until_complete(self._lifespan.start())
        self._own_sigterm = signal.getsignal(signal.SIGTERM)
        self._loop.add_signal_handler(signal.SIGTERM, self._stopping.set)

    def adopt(self, connection: socket.socket) -> bool:
        """Gives a new connection to uvicorn. It reports False if there is no uvicorn."""
        if self._new_protocol is None:
            return False
        connection.setblocking(False)
        adoption = self._loop.connect_accepted_socket(self._new_protocol, connection)
        asyncio.run_coroutine_threadsafe(adoption, self._loop)
        return True

    def serve(self, exchange: Exchange) -> None:
        """Serves a request that a connection's thread has read."""
        asgi_bridge.serve(self._front, self._loop, exchange)

    def run(self) -> None:
        """Serves until SIGTERM, and then runs the application's shutdown."""
        self._loop.run_until_complete(self._run())

    async def _run(self) -> None:
        await self._stopping.wait()
        if running := self._front.running():
            await asyncio.wait(running, timeout=STOP_PATIENCE)
        await self._lifespan.stop()
        if callable(self._own_sigterm):
            self._own_sigterm(signal.SIGTERM, None)
        if others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=1)


def event_loop(prefer_uvloop: bool) -> asyncio.AbstractEventLoop:
    # Objects that the application made during its import may be bound to a loop already. No
    # public call tells of that loop without making one.
    policy = getattr(asyncio.events, "_event_loop_policy", None)
    loop: asyncio.AbstractEventLoop | None = getattr(getattr(policy, "_local", None), "_loop", None)
    if loop and not loop.is_closed():
        return loop
    module = importlib.import_module("uvloop") if prefer_uvloop and find_spec("uvloop") else asyncio
    new: asyncio.AbstractEventLoop = module.new_event_loop()
    return new


def uvicorn_protocols(application: Application, serve: Callable[[Exchange], None]) -> Callable[[], asyncio.Protocol]:
    """Returns what makes uvicorn's side of a connection. serve takes what uvicorn cannot."""
    config = importlib.import_module("uvicorn").Config(
        application, interface="asgi3", lifespan="off", proxy_headers=False,
        log_config=None, log_level="warning", access_log=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS, ws_max_size=MAX_MESSAGE,
    )
    config.h11_max_incomplete_event_size = MAX_HEAD
    config.load()
    # Without its extras, uvicorn has no WebSockets.
    config.ws_protocol_class = config.ws_protocol_class or (lambda **_: asgi_bridge.Handover(serve))
    arguments = {"config": config, "server_state": importlib.import_module("uvicorn.server").ServerState()}
    if "app_state" in inspect.signature(config.http_protocol_class).parameters:  # Since uvicorn 0.21.
        arguments["app_state"] = {}
    return lambda: config.http_protocol_class(**arguments)


class Lifespan:
    """ASGI's lifespan protocol, which an application need not speak."""

    def __init__(self, application: Application) -> None:
        self.state: dict[str, Any] = {}
        self._application = application
        self._events: asyncio.Queue[Message] = asyncio.Queue()
        # An answer is None once the application has ended.
        self._answers: asyncio.Queue[Message | None] = asyncio.Queue()
        self._error: BaseException | None = None

    async def start(self) -> None:
        self._task = asyncio.create_task(self._run())
        answer = await self._ask("lifespan.startup")
        if answer and answer["type"] == "lifespan.startup.failed":
            raise EntryError(f"the application's startup failed\n{answer.get('message', '')}".strip())
        # Code that takes every scope for a request fails in one of these ways, or before it has
        # read the event. Any other error comes from a real startup.
        is_unaware = isinstance(self._error, (KeyError, AssertionError)) or not self._events.empty()
        if answer is None and self._error and not is_unaware:
            raise EntryError(f"the application's startup failed\n{output.describe(self._error)}")

    async def stop(self) -> None:
        if self._task.done():
            return
        answer = await self._ask("lifespan.shutdown")
        if answer and answer["type"] == "lifespan.shutdown.failed":
            print(f"the application's shutdown failed\n{answer.get('message', '')}".strip())
        elif self._error:
            output.report(self._error)

    async def _ask(self, event: str) -> Message | None:
        self._events.put_nowait({"type": event})
        return await self._answers.get()

    async def _run(self) -> None:
        scope = {"type": "lifespan", "asgi": {"version": "3.0", "spec_version": "2.0"}, "state": self.state}
        try:
            await self._application(scope, self._events.get, self._send)
        except BaseException as error:
            self._error = error
        finally:
            self._answers.put_nowait(None)

    async def _send(self, message: Message) -> None:
        if not message["type"].startswith("lifespan."):
            raise AssertionError(f"{message['type']} is no answer in a lifespan")
        self._answers.put_nowait(message)


class Front:
    """An ASGI application that answers control calls, and holds requests to their limit.

    A request takes a place until its answer is complete. What it does after that, such as a
    background task, holds up only the instance's end.
    """

    def __init__(self, application: Application, state: dict[str, Any]) -> None:
        self._application, self._state = application, state
        self._open = self._limit = 0
        self._waiting: collections.deque[asyncio.Future[None]] = collections.deque()
        # Each call that has not returned, and whether its answer is complete.
        self._calls: dict[asyncio.Future[None], bool] = {}

    def running(self) -> list[asyncio.Future[None]]:
        return list(self._calls)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        if b"x-gitfn-version" not in headers:
            await self._control(scope, send)
            return
        complete_scope(scope, headers, self._state)
        lines = output.Lines(headers.get(b"x-request-id", b"").decode("latin-1"))
        output.current.set(lines)  # Each request has a task, and so a context, of its own.
        returned = asyncio.get_running_loop().create_future()
        self._calls[returned] = False
        has_begun = False

        async def watched_send(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                self._leave(returned)

        try:
            self._limit = int(headers.get(b"x-gitfn-limit", 0))
            if turn := self._enter():
                await turn
            await self._application(scope, receive, watched_send)
        except (Exception, SystemExit) as error:
            # The server must not see it. It would close a connection that the router may be reusing.
            output.report(error)
            with contextlib.suppress(Exception):
                await fail(scope, send, has_begun)
        finally:
            self._leave(returned)
            del self._calls[returned]
            returned.set_result(None)
            lines.finish()

    def _enter(self) -> asyncio.Future[None] | None:
        """Takes a place. If there is none, it returns what to wait for."""
        if not self._waiting and self._has_room():
            self._open += 1
            return None
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        return turn

    def _leave(self, call: asyncio.Future[None]) -> None:
        if self._calls.get(call) is False:
            self._calls[call] = True
            self._open -= 1
            if self._waiting:
                self._admit()

    def _admit(self) -> None:
        while self._waiting and self._has_room():
            self._open += 1
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(None)

    def _has_room(self) -> bool:
        return self._limit == 0 or self._open < self._limit

    async def _control(self, scope: Message, send: Send) -> None:
        call = f"{scope.get('method')} {scope['path']}"
        if call == "POST /drain":
            while self._calls:
                await asyncio.wait(self.running())
        elif call == "POST /background":
            if background := [returned for returned, is_answered in self._calls.items() if is_answered]:
                await asyncio.wait(background)
        statuses = {"POST /drain": 200, "POST /background": 200, "POST /v2/specialize": 409}
        await reply(send, statuses.get(call, 404), b"")


def complete_scope(scope: Message, headers: dict[bytes, bytes], state: dict[str, Any]) -> None:
    """Makes a scope describe the caller's request, where the server has seen only the router's."""
    if target := headers.get(b"x-fission-full-url"):
        raw_path, _, scope["query_string"] = target.partition(b"?")
        scope["raw_path"], scope["path"] = raw_path, unquote(raw_path.decode(errors="replace"))
    scope["scheme"], scope["server"], scope["client"] = ends_of(
        scope["type"], headers.get(b"x-forwarded-proto"), headers.get(b"host"), headers.get(b"x-forwarded-for")
    )
    scope["state"] = state.copy()


@functools.lru_cache(64)
def ends_of(
    kind: str, protocol: bytes | None, host: bytes | None, forwarded_for: bytes | None
) -> tuple[str, tuple[str, int], tuple[str, int]]:
    """Returns a scope's scheme, server and client."""
    is_secure = protocol == b"https"
    return (
        ("http" if kind == "http" else "ws") + ("s" if is_secure else ""),
        host_and_port((host or b"localhost").decode("latin-1"), is_secure),
        (client_address((forwarded_for or b"").decode("latin-1")), 0),
    )


def fail(scope: Message, send: Send, has_begun: bool) -> Awaitable[None]:
    """Tells the caller of an error. The server cuts off an answer that is left unfinished."""
    if scope["type"] == "websocket" and has_begun:
        return send({"type": "websocket.close", "code": FAILED})
    if scope["type"] == "http" and not has_begun:
        return reply(send, 500, b"Internal server error")
    return asyncio.sleep(0)


async def reply(send: Send, status: int, text: bytes) -> None:
    headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"content-length", b"%d" % len(text))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": text})
