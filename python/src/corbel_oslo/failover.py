"""Taking a request to the nodes in turn, until one answers."""

import itertools
import logging
import random
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from corbel_oslo.connection import Address, Reply, Request
from corbel_oslo.document import Value, read_object
from corbel_oslo.pool import Pool
from corbel_oslo.refusal import BAD_REPLY, UNREACHABLE, Refusal
from corbel_oslo.svid import Identity

LOG = logging.getLogger(__name__)

T = TypeVar("T")
# Returns what the body of a 200 says, or None if it is malformed.
Read = Callable[[dict[str, Value]], T | None]

_FIRST_REST, _LONGEST_REST = 1.0, 30.0
_MAX_RETRY_AFTER = 60
# A user can choose a version that no node has, and must not open breakers by it.
_NOT_THE_NODES_FAULT = frozenset({"behind", "foreign_version", "shed"})


class Replica:
    """One node, and its breaker.

    The breaker opens at the first failure, for a rest that doubles; then one request tries the node. No thread
    probes it, since a thread would not survive a server's fork.
    """

    def __init__(self, address: Address, identity: Identity) -> None:
        self.address = address
        self.rests_until = 0.0
        self._rest = 0.0  # zero while the breaker is closed
        self._pool = Pool(address, identity)

    def ask(self, request: Request, read: Read[T], patience: float) -> T:
        now = time.monotonic()
        rested, deadline = now >= self.rests_until, now + patience
        if self._rest and rested:
            self.rests_until = deadline  # this request is the trial
        try:
            answer = self._exchange(request, read, deadline)
        except Refusal as refusal:
            if refusal.retry_after:
                self.rests_until = time.monotonic() + refusal.retry_after
            if refusal.retryable and refusal.reason not in _NOT_THE_NODES_FAULT:
                self._set_aside(refusal, longer=rested and self.rests_until == deadline)
            raise
        if self._rest:
            self._rest = self.rests_until = 0.0
            LOG.info("corbel replica back replica=%s", self.address)
        return answer

    def _set_aside(self, refusal: Refusal, longer: bool) -> None:
        if not self._rest:
            self._rest = _FIRST_REST
            LOG.warning("corbel replica set aside replica=%s error=%r", self.address, str(refusal))
        elif longer:
            self._rest = min(2 * self._rest, _LONGEST_REST)
        self.rests_until = time.monotonic() + max(self._rest, refusal.retry_after)

    def _exchange(self, request: Request, read: Read[T], deadline: float) -> T:
        try:
            reply = self._pool.exchange(request, deadline)
        except OSError as error:
            raise Refusal(UNREACHABLE, str(error), retryable=True) from None
        if reply.status != 200:
            raise _refusal_in(reply)
        if (answer := read(read_object(reply.body))) is None:
            raise Refusal(BAD_REPLY, "the reply is malformed, or does not answer what was asked", retryable=True)
        return answer


def _refusal_in(reply: Reply) -> Refusal:
    match read_object(reply.body):
        case {"code": str(code), "retryable": bool(retryable)} as problem:
            seconds = int(reply.retry_after[:9]) if reply.retry_after.isdigit() else 0
            return Refusal(code, str(problem.get("detail", "")), retryable, min(seconds, _MAX_RETRY_AFTER))
    return Refusal(BAD_REPLY, f"the reply has status {reply.status} and no problem document", retryable=True)


class Replicas:
    """All the nodes. It is safe for threads."""

    def __init__(self, addresses: Sequence[Address], identity: Identity, timeout: float) -> None:
        replicas = [Replica(address, identity) for address in addresses]
        orders = [replicas[first:] + replicas[:first] for first in range(len(replicas))]
        random.shuffle(orders)  # so that short-lived processes spread out too
        self._orders = orders
        self._turns = itertools.count()
        self._timeout = timeout

    def ask(self, request: Request, read: Read[T]) -> T:
        """Tries each node at most once.

        A healthy one has the timeout to itself. Those that rest come last and share one, so that an outage of
        all costs no more.
        """
        resting: list[Replica] = []
        refusals: list[tuple[Address, Refusal]] = []
        order = self._orders[next(self._turns) % len(self._orders)]
        for tried, replica in enumerate(itertools.chain(order, resting)):
            if tried < len(order) and replica.rests_until > time.monotonic():
                resting.append(replica)
                continue
            try:
                return replica.ask(request, read, self._timeout / (1 if tried < len(order) else len(resting)))
            except Refusal as refusal:
                refusals.append((replica.address, refusal))
                if not refusal.retryable:
                    break
        raise _summary(refusals)


def _summary(refusals: list[tuple[Address, Refusal]]) -> Refusal:
    """Tells of every node, under the code of the last that said anything."""
    _, telling = max(reversed(refusals), key=lambda attempt: attempt[1].reason != UNREACHABLE)
    detail = "; ".join(f"{address} gave {refusal}" for address, refusal in refusals)
    return Refusal(telling.reason, detail, telling.retryable, telling.retry_after)
