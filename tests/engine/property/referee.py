"""Drives an engine one attempt at a time, and judges each attempt and each state of rest."""

import math
from collections import Counter
from dataclasses import replace

from subsched.engine import Engine
from subsched.fleet.accounts import reserved_amount
from subsched.model.decision import decode_decision
from tests.engine.property import checks, shedding
from tests.engine.property.holdings import Holding, Ledger
from tests.engine.property.outlook import Outlook
from tests.engine.property.reference import expected, is_growing
from tests.engine.property.world import AS_ADOPTED, World

MAX_ATTEMPTS_AT_ONCE = 500  # far more than a dozen subscriptions need, unless they preempt in a loop


class Referee:
    def __init__(self, config, log):
        self.world = World(config)
        self.engine = Engine(config, lambda: float(self.world.now))
        self.records = []  # the decisions topic
        self.seen = Counter()  # what the run came across, so that a test can tell that it is not idle
        self.own_events = {}  # what the engine wrote to the events topic, compacted
        self._lacks_since = {}  # by subscription that is not whole
        self._waits_since = {}  # by subscription: for a spike in usage to pass or last
        self._could_shed_since = {}  # by cluster and subscription
        self._changed_at, self._log = 0, log

    def play(self, events):
        for event in events:
            self._log(f"{self.world.now} > {event.source.decode()}")
            asked, self._changed_at = self._asked(), self.world.now
            self.engine.apply(event)
            self.world.apply(event)
            self.world.updated.update(key for key, now in self._asked().items() if now != asked.get(key))
        self._instant()

    def wait_until(self, time):
        """Play the timers that are due before then."""
        while (due := self.next_due()) < time:
            self.world.advance(due)
            self._instant()
        if time > self.world.now and self._has_timers():
            self.world.advance(time - 0.5)  # all times are whole seconds, so this finds a timer that was never set
            self._check_rest()
        self.world.advance(time)

    def next_due(self):
        return min(_or_never(self.engine.next_timer()), _or_never(self.engine.queue.next_deadline()))

    def sweep(self):
        self._log(f"{self.world.now} sweep")
        self.engine.sweep()
        self._instant()
        assert not self.engine.stats.missed_wakeups, "the sweep found a missed wake-up"

    def is_backing_off(self, key):
        state = self.engine.queue.state(key)
        return state is not None and state.insist and state.place == "backoff"

    def may_shed(self):
        """Room that is freed is offered to a shrunk cluster within a backoff, and by a new leader at once."""
        world = self.world
        return world.shedding() and world.now <= self._changed_at + world.config.queue.max_backoff_seconds

    def _has_timers(self):
        world = self.world
        waiting = world.down_since or world.shrunk_since or self._waits_since
        return waiting or world.config.stale_seconds or any(world.tainted_since.values())

    def _asked(self):
        world = self.world
        versions = {key: (event.uid, event.generation) for key, event in world.events.items()}
        return {key: (world.spec(key), versions[key], world.wants(key)) for key in world.ours()}

    def _instant(self):
        self._round()
        while _or_never(self.engine.next_timer()) <= self.world.now:  # a grace period of no length
            self._round()
        self._check_rest()
        self._check_ledger()

    def _round(self):
        engine, world = self.engine, self.world
        while engine.verify(100):
            pass
        engine.settle()
        rejected = world.settle()
        decisions = self._published()
        shed = [one for one in decisions if one.cause and one.cause.what == "Shrunk"]
        for decision in [one for one in decisions if one not in shed]:
            assert decision.reason == "Rejected", "a decision was published outside an attempt"
            checks.check_rejection(world, decision.key, rejected.pop(decision.key), Holding.of(decision))
            assert self.is_backing_off(decision.key)
            self._record(decision)
        for key, clusters in rejected.items():
            checks.check_rejection(world, key, clusters, world.holding(key))
        for decision in shed:
            self._judge_shed(decision)
        assert not world.ended, "a Deleted decision is missing"
        engine.queue.flush_backoff()
        for _ in range(MAX_ATTEMPTS_AT_ONCE):
            if not engine.queue.active_count:
                break
            self._attempt()
        assert not engine.queue.active_count, "the engine does not come to rest"

    def _judge_shed(self, decision):
        view, before, after = Outlook(self.world, decision.key), Ledger(self.world.ledger), Holding.of(decision)
        shedding.check_shed(view, decision.cause.cluster, after)
        checks.check_outcome(view, decision, after)
        self._record(decision)
        checks.check_room(view, before)
        checks.check_quota(view, before, self.world.ledger)
        self._note_division(view, after)

    def _attempt(self):
        engine, world = self.engine, self.world
        key = engine.queue.front().key
        self._log(f"{world.now} attempt {key}")
        if key in self.world.updated:
            self._learn_adopted_requests(key)
        view, before, holdings = Outlook(world, key), Ledger(world.ledger), dict(world.holdings)
        waits = (until := world.holding(key).until) is not None and world.now < until
        due, passed_over = expected(Outlook(world, key)), self._ahead_and_fitting(key)
        engine.attempt(engine.queue.pop_nowait())

        decisions = self._published()
        victims = {one.key: holdings[one.key] for one in decisions if one.key != key and one.reason == "Preempted"}
        shrunk = [one for one in decisions if one.key != key and one.reason != "Preempted"]
        own = next((one for one in decisions if one.key == key), world.decisions.get(key))
        after = Holding.of(own)
        for victim, decision in {one.key: one for one in shrunk}.items():  # it chose with that room free
            view.ledger.book(victim, holdings[victim], -1).book(victim, Holding.of(decision))
        outgrown = any(one.key == key and one.cause and one.cause.what == "Outgrown" for one in decisions)
        checks.check_changes(view, after, outgrown=outgrown)
        checks.check_outcome(view, own, after)
        last = world.decisions.get(key)
        checks.check_reason(view, own, bool(last) and last.reason == "Preempted" and key not in self.world.updated)
        for decision in shrunk:  # a victim's own update came first
            checks.check_changes(Outlook(world, decision.key), Holding.of(decision))
        for decision in decisions:
            self._record(decision)
        world.updated.discard(key)
        checks.check_room(view, before)
        checks.check_quota(view, before, world.ledger)
        assert own.move is None, "a move that nobody asked for"
        if any(after.places(feed) - view.held.places(feed) for feed in after.replicas) and not is_growing(view):
            assert not passed_over or until is not None, f"{passed_over} was ahead in the queue, and fitted"
        if waits and own.nomination and not victims:
            assert after.until == until and after.total() <= view.held.total(), "a nominee did not wait"
            return
        if victims and not shrunk:
            checks.check_preemption(world, key, victims)
            self.seen["preemptions"] += 1
            if not waits and checks.is_for_a_spike(world, key, victims):
                since = self._lacks_since.get(key, world.now)
                assert since + world.config.stable_seconds <= world.now, "it preempted for load that has not lasted"
        if waits and own.nomination:
            assert after.total() <= view.held.total(), "a nominee took room while its victims were stopping"
        elif due is not None and not shrunk:
            assert (after.counts(), after.bound, own.phase == "Scheduled") == due, f"the reference gives {due}"
            self.seen[f"compared {view.policy.strategy}"] += 1
        self._note_division(view, after)

    def _ahead_and_fitting(self, key):
        queue = self.engine.queue
        waiting = [other for place in ("backoff", "unschedulable") for other in queue.keys(place)]
        for other in sorted(waiting):
            if queue.sort_key(other) < queue.sort_key(key) and not self.is_backing_off(other):
                due, holding = expected(Outlook(self.world, other)), self.world.holding(other)
                if due and sum(counts.total() for counts in due.counts.values()) > holding.total():
                    return other
        return None

    def _learn_adopted_requests(self, key):
        """Replicas that were adopted before their feed was known have had its requests all along."""
        world, last = self.world, self.world.decisions.get(key)
        if world.divided_by.get(key) == AS_ADOPTED and last and last.reason == "WaitingForFeeds":
            known = {feed: want.takes for feed, want in world.wants(key)[0].items()}
            holding = world.holding(key)
            world.hold_running(key, replace(holding, takes={f: known.get(f, t) for f, t in holding.takes.items()}))

    def _note_division(self, view, after):
        world = self.world
        half_known = world.divided_by.get(view.key) == AS_ADOPTED and not after.bound <= world.seen
        old_requests = any(takes != view.wants[feed].takes for feed, takes in after.takes.items() if feed in view.wants)
        if not (half_known or old_requests or (view.uncounted and view.divides) or view.waits_for_return()):
            world.divided_by[view.key] = view.basis()

    def _published(self):
        """The new decisions, but for those of deletions, which are checked here."""
        records, decisions = self.engine.take_decisions(), []
        self.records += records
        self.own_events |= self.engine.take_events()
        for at, (key, encoded) in enumerate(records):
            if encoded is None:
                continue
            self._log(f"{self.world.now} < {encoded.decode()}")
            decision = decode_decision(encoded)
            assert decision.key == key
            self.seen[decision.reason] += 1
            self.seen[f"cause {decision.cause and decision.cause.what}"] += 1
            if decision.phase == "Deleted":
                last = self.world.ended.pop(0)
                assert (key, decision.uid, decision.revision) == (last.key, last.uid, last.revision + 1)
                assert records[at + 1] == (key, None) and not decision.binding_clusters
            else:
                decisions.append(decision)
        return decisions

    def _record(self, decision):
        checks.check_record(self.world, decision)
        self.world.record(decision)
        self._changed_at = self.world.now
        if decision.phase == "Scheduled":
            self._lacks_since.pop(decision.key, None)
        else:
            self._lacks_since.setdefault(decision.key, self.world.now)

    def _check_rest(self):
        world, waits_since = self.world, {}
        for key in world.ours():
            if self.is_backing_off(key):
                continue
            cause = checks.why_not_at_rest(world, key)
            if cause == checks.FITS_BY_PREEMPTING and checks.without_spikes(world, world.ledger) != world.ledger:
                waits_since[key] = self._waits_since.get(key, world.now)
                assert world.now < waits_since[key] + world.config.stable_seconds, f"{key} waits too long to preempt"
                self.seen["spikes"] += 1
            else:
                assert not cause, f"{key} is left alone, and {cause}"
            assert world.decisions[key].observed_generation == world.events[key].generation
        self._waits_since = waits_since
        since = {pair: self._could_shed_since.get(pair, world.now) for pair in shedding.overdue_shedders(world)}
        late = [pair for pair, time in since.items() if time + shedding.longest_pause(world, time) < world.now]
        assert not late, f"{late} is left alone, and could shed"
        self._could_shed_since = since

    def _check_ledger(self):
        world, fleet = self.world, self.engine.state.fleet
        table, booked, recount = fleet.ledger.table, Counter(), Ledger()
        for key, decision in world.decisions.items():
            recount.book(key, Holding.of(decision))
            namespace = key.split("/")[1]
            recount.subtract({(namespace, name): n for name, n in Holding.added_by(decision).amounts().items()})
        for resource, index in fleet.requests.resource_ids.items():
            for cluster, row in fleet.clusters.rows.items():
                booked[(cluster, None), resource] = reserved_amount(table, index, row)
            for (cluster, node), row in fleet.nodes.rows.items():
                booked[(fleet.clusters.names[cluster], node), resource] = reserved_amount(
                    table, index, fleet.ledger.first_node + row
                )
            for namespace in {key.split("/")[1] for key in world.holdings}:
                booked[namespace, resource] = fleet.quotas.reserved(namespace, resource)
        assert booked == recount, f"the ledger is not a recount: {booked - recount}, {recount - booked}"
        assert Counter(self.engine.phase_counts()) == Counter(one.phase for one in world.decisions.values())


def _or_never(time):
    return math.inf if time is None else time
