"""Times whole requests on two clouds, one ten times the other, and fails if any grows faster than its job."""

import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from oslo_context.context import RequestContext

from cluster import Cluster, running
from compare import Trial, measure, through
from service import Service, application

USERS = 10_000
LIMIT = 2.5

# Each is named as it is in the larger cloud, and has the growth of its job.
CROWD = "one of 100,000 in a group, with 5,000 operations and rules", 1
HOLDER = "a user with 50,000 grants", 1
DIVER = "a user with 5,000 roles", 10
PAGE = "a page of 1,000 projects, a check for each", 10


def records(users: int) -> Iterator[dict[str, object]]:
    def grant(actor: str, role: str, project: str) -> dict[str, object]:
        return {"kind": "grant", "actor": actor, "role_id": role, "target": f"project:{project}"}

    yield {"kind": "domain", "id": "shapes"}
    yield {"kind": "group", "id": "crowd", "domain_id": "shapes"}
    yield {"kind": "role", "id": "getter", "name": "getter", "permissions": ["shapes:*:get"]}
    yield from (grant("group:crowd", "getter", "p0"), grant("user:u2", "link0", "p0"))
    for n in range(users):
        yield {"kind": "user", "id": f"u{n}", "domain_id": "shapes"}
        yield {"kind": "membership", "group_id": "crowd", "user_id": f"u{n}"}
    for n in range(users // 2):
        yield from ({"kind": "project", "id": f"p{n}", "domain_id": "shapes"}, grant("user:u1", "getter", f"p{n}"))
    for n in range(chain := users // 20):
        yield {"kind": "operation", "name": f"shapes:r{n}:get"}
        yield {"kind": "role", "id": f"link{n}", "name": f"link{n}", "implies": [f"link{n + 1}"][: chain - 1 - n]}


def trials(cluster: Cluster, folder: Path, users: int) -> dict[str, Trial]:
    cluster.apply(*records(users))
    rules = {f"r{n}": f"corbel:shapes:r{n}:get" for n in range(users // 20)}
    service = Service(folder, rules, {"replicas": cluster.voter.internal, "svid_dir": cluster.svid})

    def asking(user: str, projects: int) -> Trial:
        def handler(ctx: RequestContext) -> bool:
            return all(service.enforcer.enforce("r7", {"project_id": f"p{n}"}, ctx) for n in range(projects))

        return through(service.wrap(application(handler)), cluster.token(user), 'project="p0"')

    return {
        CROWD[0]: asking("u0", 1),
        HOLDER[0]: asking("u1", 1),
        DIVER[0]: asking("u2", 1),
        PAGE[0]: asking("u1", users // 100),
    }


def main() -> int:
    both: dict[str, Trial] = {}
    with ExitStack() as stack:
        for scale in (1, 10):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            made = trials(stack.enter_context(running(folder, replicas=0)), folder, scale * USERS)
            both |= {f"{scale} {name}": trial for name, trial in made.items()}
        median = {name: statistics.median(times) / 1e6 for name, times in measure(both, rounds=5, size=5).items()}
    print("| Milliseconds a request | Usual | Tenfold | Growth against the job's |\n| --- | ---: | ---: | ---: |")
    worst = 0.0
    for name, job in (CROWD, HOLDER, DIVER, PAGE):
        usual, tenfold = median[f"1 {name}"], median[f"10 {name}"]
        worst = max(worst, growth := tenfold / usual / job)
        print(f"| {name} | {usual:.3g} | {tenfold:.3g} | {growth:.2f}x |")
    return 0 if worst <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
