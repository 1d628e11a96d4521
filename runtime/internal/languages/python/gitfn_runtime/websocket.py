"""The server's side of RFC 6455, for Fission's handler form fn(ws, clients)."""

from __future__ import annotations

import base64
import hashlib
import threading
import traceback
from collections.abc import Callable
from typing import Any

from .wsgi import Exchange

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
MAX_MESSAGE = 100 << 20

clients: list[WebSocket] = []


class Ended(Exception):
    """Carries the code to close with."""


def serve(exchange: Exchange, handler: Callable[..., Any]) -> None:
    """Completes the handshake, calls the handler, and closes the socket when that returns."""
    key = exchange.environ.get("HTTP_SEC_WEBSOCKET_KEY")
    if not key or exchange.environ.get("HTTP_SEC_WEBSOCKET_VERSION") != "13":
        exchange.reply("400 Bad Request", "not a WebSocket handshake of version 13")
        return
    exchange.reusable = False
    proof = base64.b64encode(hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest())
    exchange.connection.sendall(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Accept: %b\r\n\r\n" % proof
    )
    ws = WebSocket(exchange)
    clients.append(ws)
    try:
        handler(ws, clients)
    except BaseException:
        traceback.print_exc()
        ws.close(1011)
    finally:
        ws.close()
        if ws in clients:
            clients.remove(ws)


class WebSocket:
    """Any thread can send, and one can receive."""

    def __init__(self, exchange: Exchange) -> None:
        self.environ = exchange.environ
        self.closed = False
        self._exchange = exchange
        self._sending = threading.Lock()

    def receive(self) -> str | bytes | None:
        """Returns the next message, or None once the socket is closed."""
        try:
            return None if self.closed else self._read_message()
        except Ended as end:
            self.close(end.args[0])
        except UnicodeDecodeError:
            self.close(1007)
        except OSError:
            self.closed = True
        return None

    def send(self, message: str | bytes | None) -> None:
        """Does nothing on a closed socket, so that a broadcast need not check."""
        if isinstance(message, str):
            self._write(TEXT, message.encode())
        elif message is not None:
            self._write(BINARY, bytes(memoryview(message)))

    def close(self, code: int = 1000, message: str = "") -> None:
        self._write(CLOSE, code.to_bytes(2, "big") + message.encode()[:123])

    def _write(self, opcode: int, payload: bytes) -> None:
        size = len(payload)
        if size < 126:
            length = bytes([size])
        elif size < 65536:
            length = b"\x7e" + size.to_bytes(2, "big")
        else:
            length = b"\x7f" + size.to_bytes(8, "big")
        with self._sending:
            if self.closed:
                return
            self.closed = opcode == CLOSE
            try:
                self._exchange.connection.sendall(bytes([0x80 | opcode]) + length + payload)
            except OSError:
                self.closed = True

    def _read_message(self) -> str | bytes:
        kind, message = CONTINUATION, bytearray()
        while True:
            opcode, last, payload = self._read_frame(MAX_MESSAGE - len(message))
            if opcode == CLOSE:
                raise Ended(int.from_bytes(payload[:2], "big") or 1000)
            if opcode == PING:
                self._write(PONG, payload)
            elif opcode != PONG:
                if opcode > BINARY or (opcode == CONTINUATION) == (kind == CONTINUATION):
                    raise Ended(1002)
                kind = kind or opcode
                message += payload
                if last:
                    return message.decode() if kind == TEXT else bytes(message)

    def _read_frame(self, max_size: int) -> tuple[int, bool, bytes]:
        first, second = self._read(2)
        opcode, last, size = first & 0x0F, first >= 0x80, second & 0x7F
        if first & 0x70 or second < 0x80 or opcode >= CLOSE and (size > 125 or not last):
            raise Ended(1002)
        if size > 125:
            size = int.from_bytes(self._read(2 if size == 126 else 8), "big")
        if size > max_size:
            raise Ended(1009)
        mask = (self._read(4) * (size // 4 + 1))[:size]
        payload = int.from_bytes(self._read(size), "big") ^ int.from_bytes(mask, "big")
        return opcode, last, payload.to_bytes(size, "big")

    def _read(self, count: int) -> bytes:
        data = self._exchange.source.read(count)
        if len(data) < count:
            raise ConnectionError
        return data
