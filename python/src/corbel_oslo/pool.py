"""The connections to one node."""

import os
import time
from collections import deque

from corbel_oslo.connection import Address, Connection, Reply, Request
from corbel_oslo.svid import Identity


class Pool:
    """Keeps idle connections: no more than there were checks at once. It is safe for threads, and across a fork."""

    def __init__(self, address: Address, identity: Identity) -> None:
        self._address = address
        self._identity = identity
        self._idle: deque[Connection] = deque()
        self._pid = os.getpid()

    def exchange(self, request: Request, deadline: float) -> Reply:
        """Uses an idle connection if there is one, and a new one if that has outlived the node's process or an SVID."""
        if idle := self._take():
            try:
                reply = self._use(idle, request, deadline)
                if reply.status != 403 or idle.reusable:  # a node hangs up on an SVID that has ended
                    return reply
            except TimeoutError:
                self._drain()
                raise
            except OSError:
                pass
            self._drain()
        return self._use(Connection(self._address, self._identity, deadline), request, deadline)

    def _use(self, connection: Connection, request: Request, deadline: float) -> Reply:
        try:
            reply = connection.exchange(request, deadline)
        except BaseException:  # such as eventlet's Timeout, which leaves a reply on its way
            connection.close()
            raise
        if connection.reusable:
            self._idle.append(connection)
        else:
            connection.close()
        return reply

    def _take(self) -> Connection | None:
        if self._pid != (pid := os.getpid()):
            # Sharing a connection with the parent, a child could read the parent's answers.
            inherited, self._idle = self._idle, deque()
            self._pid = pid
            while connection := _pop(inherited):
                connection.close()
        now = time.monotonic()
        while (connection := _pop(self._idle)) and now >= connection.retires:
            connection.close()
        return connection

    def _drain(self) -> None:
        while connection := _pop(self._idle):
            connection.close()


def _pop(idle: deque[Connection]) -> Connection | None:
    try:
        return idle.popleft()
    except IndexError:
        return None
