import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from wsgiref.types import WSGIApplication

import pytest
from oslo_context.context import RequestContext

from cluster import Cluster, corbel, eventually, running
from corbel_oslo import Refusal, failover
from kinds import Connect, Log, Odd, Token
from odd_node import framed, refusing
from service import LIST, application, request

ALLOW = {"results": {LIST: {"allowed": True, "via": ["x"]}}, "version": {"identity": "raft:1@h"}, "lag_ms": 0}


def test_no_request_is_lost_when_a_replica_is_killed(cluster: Cluster, connect: Connect, log: Log) -> None:
    service, milo, done = connect(), cluster.token("milo"), threading.Event()
    service.enforcer.load_rules()

    def guarded(owner: str) -> WSGIApplication:
        return service.wrap(application(lambda ctx: service.enforcer.enforce("delete", {"project_id": owner}, ctx)))

    apps = {owner: guarded(owner) for owner in ("web", "lab")}
    outcomes: list[tuple[str, int]] = []

    def user() -> None:
        while not done.is_set():
            for owner, app in apps.items():
                outcomes.append((owner, request(milo).get_response(app).status_int))

    def carry_on() -> None:
        goal = len(outcomes) + 300
        eventually("more requests are served", lambda: len(outcomes) > goal or any(each.done() for each in users))

    with ThreadPoolExecutor() as pool:
        users = [pool.submit(user) for _ in range(4)]
        try:
            for replica in cluster.replicas:
                carry_on()
                assert '"subject":"milo"' in replica.decisions()
                replica.kill()
                carry_on()
                replica.start()
            back = f"corbel replica back replica={cluster.replicas[-1].internal}"
            eventually("the replica is used again", lambda: back in log.text)
        finally:
            done.set()
    for each in users:
        each.result()
    assert Counter(outcomes).keys() == {("web", 200), ("lab", 403)}


@pytest.mark.parametrize(
    ("reply", "reason", "asked", "lost"),
    [
        # Of ten checks, five are a node's turn. One that is set aside gets only its first.
        (refusing(503, "stale"), "stale", 1, 0),
        (refusing(503, "a_new_code"), "a_new_code", 1, 0),
        (refusing(429, "shed", "Retry-After: 60"), "shed", 1, 0),
        (refusing(503, "behind"), "behind", 5, 0),
        (refusing(403, "out_of_range", retryable=False), "out_of_range", 5, 5),
        (framed(502, "a proxy's page"), "bad_reply", 1, 0),
        (framed(500, ALLOW), "bad_reply", 1, 0),
        (framed(200, ALLOW | {"results": {"another": ALLOW["results"][LIST]}}), "bad_reply", 1, 0),
        (framed(200, ALLOW)[:-1], "unreachable", 1, 0),
        (framed(200, ALLOW) * 2, "unreachable", 1, 0),
        (framed(200, ALLOW | {"padding": "x" * (2 << 20)}), "unreachable", 1, 0),
        (b"not HTTP", "unreachable", 1, 0),
        (b"", "unreachable", 1, 0),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_which_failures_move_on(
    cluster: Cluster,
    connect: Connect,
    token: Token,
    odd: Odd,
    monkeypatch: pytest.MonkeyPatch,
    reply: bytes,
    reason: str,
    asked: int,
    lost: int,
) -> None:
    monkeypatch.setattr(failover, "_FIRST_REST", 3600.0)
    node = odd(lambda _: reply)
    service, refused = connect(replicas=f"{node.address},{cluster.addresses[0]}"), 0
    for _ in range(10):
        try:
            assert service.allows("milo", token("milo"))
        except Refusal:
            refused += 1
    assert (len(node.callers), refused) == (asked, lost)

    alone = connect(replicas=node.address)
    for _ in range(2):  # set aside or not
        with pytest.raises(Refusal, match=f"^{reason}: {node.address} gave"):
            alone.allows("milo", token("milo"))


def test_a_hung_replica_is_passed_over(cluster: Cluster, connect: Connect, token: Token, log: Log) -> None:
    service, hung = connect(timeout="3"), cluster.replicas[0]
    assert all(service.allows("milo", token("milo")) for _ in range(4))
    hung.process.send_signal(signal.SIGSTOP)
    try:
        assert all(service.allows("milo", token("milo")) for _ in range(4))
    finally:
        hung.process.send_signal(signal.SIGCONT)
    assert f"set aside replica={hung.internal} error='unreachable: The read operation timed out'" in log.text
    # Its late allow must not be taken for the answer to a later question.
    eventually("it is back", lambda: service.allows("rhea", token("rhea"), "delete") or "replica back" in log.text)
    assert "subject='rhea' target='project:web' operation='compute:servers:delete' outcome=allowed" not in log.text


def test_an_outage_is_waited_for_once_in_a_request(connect: Connect, token: Token, odd: Odd) -> None:
    node = odd(lambda body: framed(200, ALLOW | {"results": {}, "roles": ["x"]}) if b"[]" in body else b"")
    service = connect(replicas=node.address)

    def handler(ctx: RequestContext) -> bool:
        for project in ("web", "lab", "billing"):
            with pytest.raises(Refusal):
                service.enforcer.enforce("list", {"project_id": project}, ctx)
        return True

    assert service.handle(handler, token("milo")).status_int == 503
    assert len(node.callers) == 2


@pytest.mark.parametrize("path", ["/service/glance", "/corbel/operator/ops"])
def test_only_a_corbel_node_is_sent_a_token(
    cluster: Cluster, connect: Connect, token: Token, odd: Odd, path: str
) -> None:
    other = odd(lambda _: framed(200, ALLOW), cluster.issue(path))
    with pytest.raises(Refusal, match="is not a Corbel node"):
        connect(replicas=other.address).allows("milo", token("milo"))
    assert not other.callers


def test_each_connection_has_the_latest_whole_svid(
    cluster: Cluster, connect: Connect, token: Token, odd: Odd, log: Log
) -> None:
    node = odd(lambda _: framed(200, ALLOW, "Connection: close"))
    folder, renewed = cluster.issue("/service/before"), cluster.issue("/service/after")
    service = connect(replicas=node.address, svid_dir=folder)
    for name in ("svid_bundle.pem", "svid_key.pem", "svid.pem"):
        shutil.move(Path(renewed, name), Path(folder, name))
        assert service.allows("milo", token("milo"))
    assert [caller.rpartition("/")[2] for caller in node.callers] == ["before", "before", "after"]
    assert "keeps the SVID it has" in log.text


def test_it_outlives_a_rotation_of_the_ca_and_trusts_no_other(connect: Connect, tmp_path: Path) -> None:
    with running(tmp_path, replicas=0) as own:
        voter, milo = own.voter.internal, own.token("milo")
        with pytest.raises(Refusal, match="CERTIFICATE_VERIFY_FAILED"):
            connect(replicas=voter).allows("milo", milo)
        renewing, forgotten = (connect(replicas=voter, svid_dir=svid) for svid in (own.svid, own.issue("/service/old")))

        def cut_off() -> bool:
            try:
                return not forgotten.allows("milo", milo)
            except Refusal:
                return True

        assert renewing.allows("milo", milo)
        assert not cut_off()
        own.run("ca", "rotate")
        eventually("the voter renews", lambda: "renewed its SVID" in (tmp_path / "voter.log").read_text())
        corbel("svid", "renew", "--svid", own.svid, "--server", voter)
        own.run("ca", "retire", "--now")
        eventually("the old root is no longer trusted", cut_off)
        assert renewing.allows("milo", milo)


def test_a_forked_worker_has_its_own_connections(cluster: Cluster, connect: Connect, token: Token, log: Log) -> None:
    service, milo, rhea = connect(replicas=cluster.addresses[0]), token("milo"), token("rhea")
    assert service.allows("milo", milo)
    sockets = {path.readlink() for path in Path("/proc/self/fd").iterdir() if path.is_symlink()}
    if (child := os.fork()) == 0:
        sound = False
        try:
            sound = not any(service.allows("rhea", rhea, "delete") for _ in range(100))
        finally:
            os._exit(0 if sound else 1)
    assert os.waitpid(child, 0)[1] == 0
    # Had the child used the parent's connection, the parent would have had to replace it.
    assert service.allows("milo", milo, "delete")
    assert {path.readlink() for path in Path("/proc/self/fd").iterdir() if path.is_symlink()} <= sockets


GREEN = """
import eventlet
eventlet.monkey_patch()
import pathlib, sys
from service import DELETE, Service, application, request

folder, replicas, svid, *tokens = sys.argv[1:]
options = {"replicas": replicas, "svid_dir": svid, "timeout": "60"}
service = Service(pathlib.Path(folder), {"delete": "corbel:" + DELETE}, options)

def handler(ctx):
    eventlet.sleep(0)
    return service.enforcer.enforce("delete", {}, ctx)

print(*eventlet.GreenPool(10).imap(lambda jwt: service.handle(handler, jwt).status_int, tokens * 50))
"""


def test_green_threads_keep_their_requests_apart(cluster: Cluster, token: Token, tmp_path: Path) -> None:
    arguments = [str(tmp_path), ",".join(cluster.addresses), cluster.svid, token("milo"), token("rhea")]
    green = subprocess.run([sys.executable, "-c", GREEN, *arguments], capture_output=True, text=True, check=False)
    assert green.stdout.split() == ["200", "403"] * 50, green.stderr
