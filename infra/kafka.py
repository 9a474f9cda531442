"""One Apache Kafka node, both broker and controller, run from the jars that pom.xml names."""

import base64
import hashlib
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from infra.process import HOST, Server, Unobtainable, cache_folder, find_program, free_port

POM = Path(__file__).with_name("pom.xml")
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

# Without the optimising compiler the broker starts sooner. Benchmarks want it: they pass their own options.
QUICK_JVM = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
LOGGING = (
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "log.cleaner.dedupe.buffer.size": 32 << 20,
    # After a crash the broker may register again only when its old session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def fetch_jars() -> Path:
    """The folder of the broker's jars in the user's cache. Maven fills it on first use."""
    cache = cache_folder()
    jars = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if jars.is_dir():
        return jars
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        fetched = Path(scratch, "jars")
        options = ["-B", "-q", "-f", str(POM), "-DincludeScope=runtime", f"-DoutputDirectory={fetched}"]
        maven = subprocess.run([find_program("mvn"), *options, COPY_JARS], capture_output=True, text=True)
        if maven.returncode:
            raise Unobtainable(f"Maven could not fetch Kafka:\n{maven.stdout[-2000:]}")
        with suppress(OSError):  # another run got there first
            fetched.rename(jars)
    return jars


def _class_archive() -> Path:
    """It suits only the jars and the Java that it was made with."""
    jars, java = fetch_jars(), Path(find_program("java")).stat()
    return jars.with_name(f"{jars.name}-{int(java.st_mtime)}.jsa")


def archive_classes() -> None:
    """Run a broker once, and cache the classes that it loads. Every later one then starts with a third less work."""
    if not (archive := _class_archive()).exists():
        with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
            made = Path(scratch, archive.name)
            with KafkaServer(Path(scratch), jvm_options=[*QUICK_JVM, f"-XX:ArchiveClassesAtExit={made}"]) as server:
                server.stop()
            if server.exit_status != -signal.SIGKILL and made.exists():
                made.rename(archive)


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class KafkaServer(Server):
    """`address` is a plain-text listener. `listeners` adds others, as name to security protocol: see `addresses`."""

    ready_line = "Kafka Server started"

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, object] = {},
        *,
        listeners: Mapping[str, str] = {},
        format_options: Sequence[str] = (),
        jvm_options: Sequence[str] = QUICK_JVM,
        cluster_id: str | None = None,
    ) -> None:
        super().__init__(folder)
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **listeners}
        self.addresses = {name: f"{HOST}:{free_port()}" for name in protocols}
        self.address = self.addresses["PLAINTEXT"]
        self.settings = {
            **SINGLE_NODE,
            "log.dirs": self.folder / "data",
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            **settings,
        }
        self._format_options = [f"--cluster-id={cluster_id or new_cluster_id()}", *format_options]
        self._jvm_options = jvm_options

    def _command(self) -> list[str]:
        java = [find_program("java"), "-cp", f"{fetch_jars()}/*", *LOGGING]
        if (archive := _class_archive()).exists():
            java.append(f"-XX:SharedArchiveFile={archive}")
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in self.settings.items()))
        if not (self.folder / "data").exists():
            options = [f"--config={properties}", *self._format_options]
            formatter = subprocess.run(
                [*java, *QUICK_JVM, "kafka.tools.StorageTool", "format", *options], capture_output=True, text=True
            )
            if formatter.returncode:
                raise Unobtainable(f"Kafka (needs Java 17) could not format its storage:\n{formatter.stderr[-2000:]}")
        return [*java, *self._jvm_options, "kafka.Kafka", str(properties)]
