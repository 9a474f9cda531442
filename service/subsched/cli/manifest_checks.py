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
    subscriptions = {key: found for key, found in objects.items() if isinstance(found, Subscription)}
    if not any(map(_reads_manifests, subscriptions.values())):
        return
    # Only now, since the engine is slow to load.
    from subsched.engine.intake.feeds import FeedSources, Source, reserving_nothing
    from subsched.fleet.fleet import Fleet

    yield from reserving_nothing(events, config)
    sources = FeedSources(Fleet(config, 0.0))
    for key, found in objects.items():
        if isinstance(found, Source):
            sources.put(key, found)
    for key, subscription in subscriptions.items():
        *_, reading = sources.resolve(key, subscription, {})
        yield from ((key, remark) for remark in reading.remarks if remark.startswith("the PriorityClass"))


def _reads_manifests(subscription: Subscription) -> bool:
    return bool(subscription.priority_class) or any(feed.workload or feed.other_workload for feed in subscription.feeds)
