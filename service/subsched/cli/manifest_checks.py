"""What is valid object by object, and yet unlikely to be meant once the objects are read together."""

from collections.abc import Iterator, Sequence

from subsched.model.config import Config
from subsched.model.objects import Event, OtherWorkload, Subscription


def doubts(events: Sequence[Event], config: Config) -> Iterator[tuple[str, str]]:
    """An object's key and a remark, as if these were all the objects of a fleet."""
    objects = {event.key: event.object for event in events}
    for key, found in objects.items():
        if isinstance(found, OtherWorkload) and found.problem:
            yield key, f"cannot be counted: {found.problem}"
    if any(isinstance(found, Subscription) and _reads_manifests(found) for found in objects.values()):
        from subsched.engine.intake.feeds import reserving_nothing  # only now, since the engine is slow to load

        yield from reserving_nothing(events, config, with_unknown_classes=True)


def _reads_manifests(subscription: Subscription) -> bool:
    return bool(subscription.priority_class) or any(feed.workload or feed.other_workload for feed in subscription.feeds)
