import runpy
from pathlib import Path

import pytest
from oslo_policy import generator

from cluster import ROOT, corbel, running
from service import WEB, request

SYSTEM = 'system-scope="all"'


@pytest.mark.filterwarnings("ignore")
def test_real_placement_enforces_through_two_replicas(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    sample = str(tmp_path / "sample.yaml")
    generator._generate_sample(["placement"], sample)
    importing = ("operations", "import", "--service", "placement", sample)
    (tmp_path / "policy.yaml").write_text(corbel(*importing, "--print", "policy"))
    with running(tmp_path) as cluster:
        cluster.run(*importing)
        version = cluster.apply({"kind": "grant", "actor": "user:mara", "role_id": "admin", "target": "project:web"})
        tokens = {user: cluster.token(user) for user in ("ada", "mara", "rhea")}
        (tmp_path / "placement.conf").write_text(f"""
[placement_database]
connection = sqlite:///{tmp_path}/placement.db
sync_on_startup = true
[oslo_policy]
policy_file = {tmp_path}/policy.yaml
[corbel]
replicas = {",".join(cluster.addresses)}
svid_dir = {cluster.svid}
timeout = 60
public_paths = /
""")
        monkeypatch.setenv("OS_PLACEMENT_CONFIG_DIR", str(tmp_path))
        monkeypatch.setattr("oslo_log.log.setup", lambda *_: None)  # it would take over the other tests' logs
        placement = runpy.run_path(str(ROOT / "python/examples/placement_wsgi.py"))["application"]

        def status(user: str, scope: str, line: str) -> int:
            method, path = line.split()
            headers = {"OpenStack_API_Version": "placement 1.39", "X_Corbel_Version": version}
            asking = request(tokens.get(user, ""), scope, path, **headers)
            asking.method = method
            return asking.get_response(placement).status_int

        assert status("nobody", WEB, "GET /") == 200
        assert status("ada", SYSTEM, "PUT /traits/CUSTOM_FAST") == 201
        for replica in cluster.replicas:
            assert status("nobody", WEB, "GET /traits") == 401
            assert status("ada", SYSTEM, "GET /traits/CUSTOM_FAST") == 204
            assert status("mara", WEB, "DELETE /traits/CUSTOM_FAST") == 403  # an admin, but of a project
            assert status("rhea", WEB, "GET /usages?project_id=web") == 200
            assert status("rhea", WEB, "GET /usages?project_id=lab") == 403
            assert status("rhea", SYSTEM, "GET /traits") == 403
            replica.kill()
        assert status("ada", SYSTEM, "GET /traits") == 503
