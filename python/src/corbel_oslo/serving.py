"""Running the service for one request, so that a refusal reaches the user."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Self
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from corbel_oslo import problem
from corbel_oslo.inbound import CURRENT, Inbound


def serve(
    app: WSGIApplication, inbound: Inbound, environ: WSGIEnvironment, start_response: StartResponse
) -> Iterable[bytes]:
    """Returns the service's response, unless a check was refused.

    A service turns the exception into a 500, a 403 or a shorter list. So its response is held back until its body
    begins, and is then replaced.
    """
    response = _Response(inbound, start_response)
    try:
        return response.run(app, environ)
    except BaseException as error:
        response.close()
        if inbound.refusal is None or not isinstance(error, Exception):
            raise
        return problem.report(inbound.refusal).send(start_response)


class _Response:
    def __init__(self, inbound: Inbound, start_response: StartResponse) -> None:
        self._inbound = inbound
        self._start_response = start_response
        self._head: tuple[str, list[tuple[str, str]]] | None = None
        self._begun = False
        self._body: Iterable[bytes] = ()
        self._chunks: Iterator[bytes] = iter(())
        # What the service gave to write(), and the chunk that was fetched ahead.
        self._ready: deque[bytes] = deque()

    def run(self, app: WSGIApplication, environ: WSGIEnvironment) -> Iterable[bytes]:
        entered = CURRENT.set(self._inbound)
        try:
            body = self._body = app(environ, self._start)
            streams = type(body) is not list or bool(self._ready)
            if streams:
                self._chunks = iter(body)
                self._ready.extend(itertools.islice(filter(None, self._chunks), 1))
        finally:
            CURRENT.reset(entered)
        if self._inbound.refusal:
            raise self._inbound.refusal
        if self._head is None:
            raise RuntimeError("the service did not call start_response")
        self._begun = True
        self._start_response(self._head[0], [*self._head[1], ("Vary", "OpenStack-Target")])
        if streams:
            return self
        self._inbound.end()
        return body

    def _start(self, status: str, headers: list[tuple[str, str]], exc_info: object = None) -> Callable[[bytes], None]:
        if self._begun:
            raise RuntimeError("the service called start_response after its body began")
        self._head = status, headers
        return self._ready.append

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if self._ready:
            return self._ready.popleft()
        entered = CURRENT.set(self._inbound)
        try:
            return next(self._chunks)
        finally:
            CURRENT.reset(entered)
            # It is too late for a 503. Breaking off keeps a part from passing for the whole.
            if self._inbound.refusal:
                raise self._inbound.refusal

    def close(self) -> None:
        self._inbound.end()
        if close := getattr(self._body, "close", None):
            close()
