"""One HTTP/1.1 connection to a node."""

import socket
import time
from typing import NamedTuple

import httptools

from corbel_oslo.svid import Identity

# How soon a connection in use follows a new SVID, bundle or DNS record.
_LIFETIME = 60.0
_MAX_REPLY_BYTES = 1 << 20
# The seconds by which a wait may miss its deadline.
_SLACK = 0.001


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Request(NamedTuple):
    path: bytes
    content_type: bytes
    body: bytes


class Reply(NamedTuple):
    status: int
    retry_after: bytes
    body: bytes


class Connection:
    """Carries one request at a time. After any exception it must be closed.

    http.client would take longer over a reply's headers than the node takes over the whole check.
    """

    def __init__(self, address: Address, identity: Identity, deadline: float) -> None:
        plain = socket.create_connection(address, _left(deadline))
        try:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            plain.settimeout(_left(deadline))
            self._socket = identity.secure(plain)
        except BaseException:
            plain.close()
            raise
        self._host = str(address).encode()
        self._reader = _Reader()
        self._timeout = -1.0
        self.retires = time.monotonic() + _LIFETIME

    @property
    def reusable(self) -> bool:
        return self._reader.keep_alive

    def close(self) -> None:
        self._socket.close()

    def exchange(self, request: Request, deadline: float) -> Reply:
        """Returns the whole reply, or raises an OSError that quotes none of it."""
        path, content_type, body = request
        self._wait_until(deadline)
        self._socket.sendall(
            b"POST %b HTTP/1.1\r\nHost: %b\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n%b"
            % (path, self._host, content_type, len(body), body)
        )
        received = 0
        while data := self._socket.recv(16384):
            if (received := received + len(data)) > _MAX_REPLY_BYTES:
                raise ConnectionError("the reply is too long")
            if reply := self._reader.feed(data):
                return reply
            self._wait_until(deadline)
        raise ConnectionError("the node hung up")

    def _wait_until(self, deadline: float) -> None:
        """Setting a timeout is a system call, and most requests need the one that the last had."""
        if abs((left := _left(deadline)) - self._timeout) > _SLACK:
            self._socket.settimeout(left)
            self._timeout = left


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return left


class _Reader:
    """Collects replies. The parser calls the on_ methods."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._begun = 0
        self._reply: Reply | None = None
        self.keep_alive = False

    def feed(self, data: bytes) -> Reply | None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise ConnectionError("the reply is not HTTP") from None
        if self._begun > 1:  # it could be taken for the next request's
            raise ConnectionError("the node sent more than one reply")
        if reply := self._reply:
            self._reply, self._begun = None, 0
        return reply

    def on_message_begin(self) -> None:
        self._begun += 1
        self._retry_after = self._body = b""

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self._retry_after = value

    def on_body(self, part: bytes) -> None:
        self._body += part

    def on_message_complete(self) -> None:
        self.keep_alive = self._parser.should_keep_alive()
        self._reply = Reply(self._parser.get_status_code(), self._retry_after, self._body)
