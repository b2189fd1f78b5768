import functools
import logging
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import hypothesis
import pytest

from cluster import Cluster, running
from odd_node import OddNode, Reply
from service import DELETE, LIST, Service

hypothesis.settings.register_profile("busy", deadline=None, suppress_health_check=list(hypothesis.HealthCheck))
hypothesis.settings.load_profile("busy")

RULES = {"list": f"corbel:{LIST}", "delete": f"corbel:{DELETE}"}


@pytest.fixture(scope="session")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with running(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="session")
def token(cluster: Cluster) -> Callable[..., str]:
    return functools.cache(cluster.token)


@pytest.fixture(scope="session")
def node_svid(cluster: Cluster) -> str:
    return cluster.issue("/corbel/storage/learner/odd")


@pytest.fixture
def log(caplog: pytest.LogCaptureFixture) -> pytest.LogCaptureFixture:
    caplog.set_level(logging.DEBUG, "corbel_oslo")
    return caplog


@pytest.fixture
def connect(cluster: Cluster, tmp_path: Path) -> Callable[..., Service]:
    def connect(rules: Mapping[str, str] = RULES, **options: str) -> Service:
        (folder := tmp_path / uuid.uuid4().hex).mkdir()
        usual = {"replicas": ",".join(cluster.addresses), "svid_dir": cluster.svid, "timeout": "60"}
        return Service(folder, rules, usual | options)

    return connect


@pytest.fixture
def odd(node_svid: str) -> Iterator[Callable[..., OddNode]]:
    nodes: list[OddNode] = []

    def start(reply: Reply, svid: str = node_svid) -> OddNode:
        nodes.append(OddNode(svid, reply))
        return nodes[-1]

    yield start
    for node in nodes:
        node.shutdown()
        node.server_close()
