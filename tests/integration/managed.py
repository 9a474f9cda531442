"""A broker with a policy for new topics, as managed services have."""

import subprocess
from glob import glob
from pathlib import Path

from infra import KafkaServer, Unobtainable

POLICY = """
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;

/** A topic's name says what is refused: `no-<setting>` with its name in the refusal, and `vague` without. */
public class Policy implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void configure(Map<String, ?> settings) {}

    public void close() {}

    public void validate(RequestMetadata topic) {
        for (String setting : topic.configs().keySet()) {
            if (topic.topic().contains("no-" + setting))
                throw new PolicyViolationException("Config property '" + setting + "' may not be set.");
            if (topic.topic().contains("vague") && setting.startsWith("unclean"))
                throw new PolicyViolationException("Not on this plan.");
        }
    }
}
"""


class ManagedKafka(KafkaServer):
    def _command(self):
        command = super()._command()
        at = command.index("-cp") + 1
        if not (self.folder / "Policy.class").exists():
            (self.folder / "Policy.java").write_text(POLICY)
            # The compiler is a module of the runtime, also where there is no `javac`.
            javac = [command[0], "-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
            jars = ":".join(glob(command[at].replace("*", "kafka-clients-*.jar")))
            done = subprocess.run([*javac, "-cp", jars, "Policy.java"], cwd=self.folder, capture_output=True)
            if done.returncode:
                raise Unobtainable(f"Java could not compile a topic policy: {done.stderr.decode()[-2000:]}")
        command[at] += f":{self.folder}"
        with Path(command[-1]).open("a") as properties:  # only now: the storage tool would look for the class too
            properties.write("create.topic.policy.class.name=Policy\n")
        return command
