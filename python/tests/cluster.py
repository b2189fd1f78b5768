"""A real voter and its replicas on loopback, which hold the example cloud."""

import http.client
import json
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


def eventually(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 90
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.005)


class Node:
    """Keeps its folder and its ports across restarts."""

    def __init__(self, data: Path, *command: str) -> None:
        self.data, self._command = data, command
        self._public = self.internal = "127.0.0.1:0"

    def start(self) -> None:
        log = self.data.with_suffix(".log")
        flags = ["--data", str(self.data), "--listen", self._public, "--internal-listen", self.internal]
        with log.open("w") as out:
            self.process = subprocess.Popen([*self._command, *flags], stdout=out, stderr=out)

        def ready() -> bool:
            assert self.process.poll() is None, log.read_text()
            for line in log.read_text().splitlines(keepends=True):
                if '"msg":"serving"' in line and line.endswith("\n"):
                    serving = json.loads(line)
                    self._public, self.internal = serving["listen"], serving["internal_listen"]
                    return self._ready()
            return False

        try:
            eventually(f"{self.data.name} is ready", ready)
        except BaseException:
            self.kill()
            raise

    def _ready(self) -> bool:
        connection = http.client.HTTPConnection(self._public)
        with suppress(OSError), ExitStack() as stack:
            stack.callback(connection.close)
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def decisions(self) -> str:
        return (self.data / "logs" / "decisions.jsonl").read_text()


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack, replicas: int) -> None:
        self._folder, self._stack = folder, stack
        self.voter = self._start(Node(folder / "voter", "corbel", "serve"))
        self.run("apply", str(ROOT / "examples" / "cloud.yaml"))
        self.svid = self.issue("/service/nova")
        self.replicas = [self._add_replica(f"replica-{i}") for i in range(replicas)]
        self.addresses = [replica.internal for replica in self.replicas]

    def _start(self, node: Node) -> Node:
        node.start()
        self._stack.callback(node.kill)
        return node

    def _add_replica(self, name: str) -> Node:
        svid = self.issue(f"/corbel/storage/learner/{name}")
        return self._start(Node(self._folder / name, "corbel-dataplane", "--svid", svid, "--join", self.voter.internal))

    def run(self, *args: str, stdin: str = "") -> str:
        return corbel(*args, "--data", str(self.voter.data), stdin=stdin)

    def apply(self, *records: dict[str, object]) -> str:
        """Returns the write's version."""
        written = self.run("apply", "-", stdin="\n".join(map(json.dumps, records)))
        return json.dumps(json.loads(written)["version"])

    def issue(self, path: str) -> str:
        folder = str(self._folder / uuid.uuid4().hex)
        self.run("svid", "issue", "--out", folder, f"spiffe://corbel.local{path}")
        return folder

    def token(self, user: str, *flags: str) -> str:
        return self.run("token", user, *flags).strip()

    def asked(self, text: str) -> int:
        """Counts text in the replicas' decision logs."""
        return sum(replica.decisions().count(text) for replica in self.replicas)


def corbel(*args: str, stdin: str = "") -> str:
    done = subprocess.run(["corbel", *args], input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def running(folder: Path, replicas: int = 2) -> Iterator[Cluster]:
    with ExitStack() as stack:
        yield Cluster(folder, stack, replicas)
