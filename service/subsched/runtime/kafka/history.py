"""The history topic, which a deployment may lack the rights to. Only its first partition is used."""

from aiokafka import errors

from subsched.runtime.kafka import topics
from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.topics import TopicState
from subsched.runtime.ports import MIN_HISTORY_RECORD_BYTES, LogError, NoHistory, Topic

PARTITION = 0


async def writable_topic(cluster: Cluster, name: str) -> TopicState:
    """Create it if it is missing. Raises NoHistory where asking again would not help, and LogError in an outage."""
    try:
        await cluster.query(f"create {name}", lambda: topics.create_missing(cluster, {name: Topic.HISTORY.value}))
    except LogError as error:
        if isinstance(cause := error.__cause__, errors.BrokerResponseError) and not cluster.may_pass(cause):
            raise NoHistory(str(error)) from error
        raise
    topic = (await cluster.query(f"describe {name}", lambda: topics.describe(cluster, [name])))[name]
    if not topic.writable:  # asked beforehand, since a refusal would take the decisions down with it
        raise NoHistory(f"the scheduler has no right to Write the topic {name}")
    if topic.max_record_bytes < MIN_HISTORY_RECORD_BYTES:
        raise NoHistory(f"max.message.bytes of the topic {name} is too small: set it to 1 MiB")
    return topic


async def check_exists(cluster: Cluster, name: str) -> None:
    if not await cluster.query(f"read the history in {name}", lambda: topics.find(cluster, [name])):
        raise NoHistory(
            f"there is no history: the topic {name} does not exist. "
            "A scheduler makes it when it starts to lead, if it has the right to Create it"
        )
