"""Measures the Python check beside a keystonemiddleware cache hit, and fails if it costs more."""

import argparse
import getpass
import logging
import os
import platform
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from keystonemiddleware import auth_token
from oslo_config import cfg
from oslo_context.context import RequestContext

import identity_api
from cluster import Cluster, eventually, running
from service import DELETE, WEB, Service, request

CHECK = "Corbel: one check, as oslo.policy calls it"
CORBEL = "Corbel: the middleware and one check"
MEMCACHED = "keystonemiddleware: a hit in memcached"
CATALOG = "keystonemiddleware: the same, with a catalog of eight services"
IN_PROCESS = "keystonemiddleware: a hit in its deprecated in-process cache"

# Does the work once, and returns the nanoseconds that count.
Trial = Callable[[], int]


@contextmanager
def memcached() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()

    def listening() -> bool:
        assert server.poll() is None, "memcached ended"
        with socket.socket() as probe:
            return probe.connect_ex((host, port)) == 0

    with subprocess.Popen(["memcached", "-l", host, "-p", str(port), "-U", "0", "-u", getpass.getuser()]) as server:
        try:
            eventually("memcached listens", listening)
            yield f"{host}:{port}"
        finally:
            server.kill()


def empty(_: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
    start_response("200 OK", [("Content-Length", "0")])
    return [b""]


def through(app: WSGIApplication, token: str, scope: str = WEB) -> Trial:
    """Times a request through a middleware."""
    template = request(token, scope).environ

    def trial() -> int:
        environ, statuses = dict(template), []
        began = time.perf_counter_ns()
        list(app(environ, lambda status, *_: statuses.append(status)))
        took = time.perf_counter_ns() - began
        assert statuses == ["200 OK"], statuses
        return took

    return trial


def corbel_trials(cluster: Cluster, folder: Path) -> dict[str, Trial]:
    options = {"replicas": ",".join(cluster.addresses), "svid_dir": cluster.svid}
    rules = {"new": f"corbel:{DELETE}@project:%(project_id)s", "old": "role:member"}
    service, token = Service(folder, rules, options), cluster.token("milo")
    service.enforcer.load_rules()
    target, ctx = {"project_id": "web-staging"}, RequestContext(user_id="milo", project_id="web", roles=["member"])
    creds, rule = dict(ctx.to_policy_values()), service.enforcer.rules["new"]

    def check() -> object:
        return rule(target, creds, service.enforcer, "new")

    def inside(*steps: Callable[[], object], whole: bool = False) -> Trial:
        """Times the last of the steps of a request, or the whole request."""
        took = 0

        def app(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
            nonlocal took
            for step in steps:
                began = time.perf_counter_ns()
                allowed = step()
                took = time.perf_counter_ns() - began
                assert allowed
            return empty(environ, start_response)

        send = through(service.wrap(app), token)
        return send if whole else lambda: send() and took

    return {
        CHECK: inside(check),
        "Corbel: the same check again, from the memo": inside(check, check),
        "Corbel: the middleware": inside(whole=True),
        CORBEL: inside(check, whole=True),
        "oslo.policy: enforce() of a Corbel rule": inside(lambda: service.enforcer.enforce("new", target, ctx)),
        "oslo.policy: enforce() of role:member": inside(lambda: service.enforcer.enforce("old", target, ctx)),
    }


def keystone_trials(cache: str) -> dict[str, Trial]:
    """Keystone has gone by the time that they run, so each is a hit."""
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[])
    tokens = {name: identity_api.scoped_token("milo", "web", "member", "reader") for name in ("bare", "full")}
    for kind in ("identity", "compute", "image", "network", "volumev3", "placement", "orchestration", "object-store"):
        url = f"https://{kind}.cloud.example"
        tokens["full"].add_service(kind).add_standard_endpoints(url, url, url, region="RegionOne")
    trials, shared = {}, {"memcached_servers": cache}
    with identity_api.serving(tokens) as options:
        for name, token, caching in [(MEMCACHED, "bare", shared), (CATALOG, "full", shared), (IN_PROCESS, "bare", {})]:
            settings = options | caching | {"oslo_config_config": conf, "token_cache_time": "3600"}
            trials[name] = through(auth_token.AuthProtocol(empty, settings), token)
            trials[name]()
    return trials


def measure(trials: dict[str, Trial], rounds: int, size: int) -> dict[str, list[int]]:
    """The trials take turns, so that a busy moment falls on all. The first round only warms up."""
    samples: dict[str, list[int]] = {name: [] for name in trials}
    for round_ in range(rounds + 1):
        for name, trial in trials.items():
            times = [trial() for _ in range(size)]
            samples[name] += times if round_ else []
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--size", type=int, default=250, help="requests of each kind in a round")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, running(Path(scratch)) as cluster, memcached() as cache:
        logging.basicConfig(
            filename=Path(scratch, "service.log"),
            level=logging.INFO,
            format="%(asctime)s %(process)d %(levelname)s %(name)s %(message)s",
        )
        samples = measure(corbel_trials(cluster, Path(scratch)) | keystone_trials(cache), args.rounds, args.size)

    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}\n")
    print("| | median, µs | p99, µs |\n| --- | ---: | ---: |")
    median = {name: statistics.median(times) / 1000 for name, times in samples.items()}
    for name, times in samples.items():
        print(f"| {name} | {median[name]:.0f} | {statistics.quantiles(times, n=100)[98] / 1000:.0f} |")
    check, whole = median[CHECK] / median[MEMCACHED], median[CORBEL] / median[MEMCACHED]
    print(f"\nBeside a hit in memcached, a check costs {check:.2f} times as much, and with the middleware {whole:.2f}.")
    return 0 if check <= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
