"""A seeded producer for one fleet, which remembers what it has said."""

import math
from dataclasses import replace

from chaos.rules.facts import GONE, Series, Wish
from tests.runtime.clusters import NAMES, Clusters
from tests.runtime.outbox import Outbox
from tests.runtime.records import (
    cluster,
    deleted_event,
    deletion,
    garbled,
    guarantee,
    rebalance,
    rejection,
    subscription,
)
from tests.runtime.virtual_time import clock

SUBSCRIPTION_NAMES = [f"s{number}" for number in range(8)]
TEAM_BY_NAME = dict(zip(SUBSCRIPTION_NAMES, ["default", "red", "blue"] * 3, strict=False))


class Traffic:
    def __init__(self, log, judge, random, later, *, is_mended, has_teams=False):
        self.random, self._facts, self._later = random, judge.facts, later
        self.outbox = Outbox(log)
        self.clusters = clusters = Clusters(self.outbox, judge, random, later)
        self.wishes = {}  # by name
        self.history = {}  # every wish, by uid and generation
        self.is_mended = is_mended  # whether a leader may write the events topic
        self.has_teams = has_teams
        self.masks = set()  # partition and offset of each bad or stale record
        self.refused = set()  # partition and offset of each bad record
        self._ready = {}  # by the uid of each that reports it: the revision that has started, and its replicas
        self._requests = 0
        self._is_calm = False
        self._last_good = {}  # by subscription's name
        self._masked = {}  # names whose last record is bad or stale
        usual = {self._wish: 10, self._withdraw: 2, self._repeat: 1, self._send_stale: 1, self._send_bad: 2}
        rare = {
            clusters.change_state: 3, clusters.resize: 1.5, clusters.heartbeat: 2, clusters.change_foreign_load: 0.5,
            clusters.black_out: 0.4, clusters.cordon: 2, self._rebalance: 1, self._send_bad_report: is_mended,
        }  # fmt: skip
        # With some kinds left out, the others have room and time to run their course.
        self._weight_by_action = usual | {action: weight for action, weight in rare.items() if random.random() < 0.7}
        if has_teams:
            self._weight_by_action[self._guarantee] = 3

    def send_one(self):
        self.random.choices(list(self._weight_by_action), list(self._weight_by_action.values()))[0]()

    def reject(self, decision):
        """As an agent would."""
        if decision.bound:
            cluster = self.random.choice(decision.bound)
            self._facts.rejected.add((decision.wish.uid, cluster))
            self.outbox.send(rejection(decision.body, f"fleet/{cluster}"))

    def start_replicas(self, decision):
        """Report them ready soon, or too late."""
        if decision.wish.uid in self._ready:
            seconds = self.random.choice((0.1, 0.1, 0.8) if self._is_calm else (0.1, 0.1, 0.8, 3.5))
            self._later(seconds, self._report_ready, decision.wish, decision.body["revision"], decision.held)

    def mend(self):
        """Where no leader can, a producer owes this after a bad or stale record: compaction may leave only that one."""
        self._is_calm = True
        self.clusters.calm_down()
        for name in list(self._masked):
            self._send(name, self._last_good[name])

    def _send(self, name, message):
        self._last_good[name] = message
        if name in self._masked:
            del self._masked[name]
            self._facts.masked_until[name] = clock()
        wish = self.wishes.get(name)
        self.outbox.send(message, wish and self._facts.readiness.get(wish.uid), wish and self._ready_of(wish))

    def _ready_of(self, wish):
        return self._ready[wish.uid][1] if wish.uid in self._ready else None

    def _render(self, wish):
        return subscription(**vars(wish), ready=self._ready_of(wish))

    def _report_ready(self, decided, revision, held):
        wish, ready = self.wishes.get(decided.name), {name: held[name] for name in NAMES}
        if wish and wish.uid == decided.uid and revision > self._ready[wish.uid][0]:
            is_news, self._ready[wish.uid] = ready != self._ready_of(wish), (revision, ready)
            if is_news:
                self._send(wish.name, self._render(wish))

    def _wish(self):
        name, replicas = self.random.choice(SUBSCRIPTION_NAMES), self.random.randint(0, 5)
        if name in self.wishes and self.random.random() < 0.85:
            wish = replace(self.wishes[name], replicas=replicas, generation=self.wishes[name].generation + 1)
        else:
            wish = self._new_wish(name, replicas)
            if self.random.random() < 0.25:
                self._ready[wish.uid] = 0, dict.fromkeys(NAMES, 0)
                self._facts.readiness[wish.uid] = Series({})
        self.wishes[name] = self.history[wish.uid, wish.generation] = wish
        self._send(name, self._render(wish))

    def _new_wish(self, name, replicas):
        pick = self.random.choice
        strategy = pick(("Spread", "Spread", "Binpack", "Static", "Replication"))
        is_dynamic = strategy in ("Spread", "Binpack")
        group_size = pick((0, 1, 2) if strategy == "Replication" else (0,) * 10 + (1, 2))
        team = (
            {"namespace": TEAM_BY_NAME[name], "gang": strategy != "Replication" and pick((True, False))}
            if self.has_teams
            else {}
        )
        return Wish(
            name, f"u{len(self.history)}", 1, replicas, pick((1, 1, 2)), strategy, pick((0, 0, 0, 5)),
            moves=pick(("WhenNeeded", "WhenNeeded", "Auto", "Auto", "Never")),
            surge_percent=pick((25, 50, 100)),
            max_clusters=pick((0, 0, 0, 1, 2)) if is_dynamic and not group_size else 0,
            group_size=group_size,
            prefers=pick((None, None, None, pick(NAMES))) if is_dynamic else None, **team,
        )  # fmt: skip

    def _withdraw(self):
        if wish := self.wishes.pop(self.random.choice(SUBSCRIPTION_NAMES), None):
            self._send(wish.name, self.random.choice((deletion, deleted_event))(self._render(wish)))

    def _rebalance(self):
        self._requests += 1
        name, some = f"r{self._requests}", self.random.choice((None, self.random.sample(SUBSCRIPTION_NAMES, 3)))
        self.outbox.send(rebalance(name, some), self._facts.requests[name], some)

    def _guarantee(self):
        namespace, cpu = self.random.choice(("red", "blue")), self.random.choice((0, 4, 8))
        self.outbox.send(guarantee(namespace, cpu), self._facts.guarantees[namespace], cpu)

    def _repeat(self):
        if self._last_good:
            self._send(*self.random.choice(list(self._last_good.items())))

    def _send_stale(self):
        wish = self.wishes.get(self.random.choice(SUBSCRIPTION_NAMES))
        if wish and wish.generation > 1:
            self._mask(wish.name, self._render(self.history[wish.uid, wish.generation - 1]))

    def _send_bad(self):
        if wish := self.wishes.get(self.random.choice(SUBSCRIPTION_NAMES)):
            self.refused.add(self._mask(wish.name, garbled(self._render(wish))))

    def _send_bad_report(self):
        if self.clusters.latest(name := self.random.choice(NAMES)) is not GONE:
            self.refused.add(self._mask(name, garbled(cluster(name, 1))))

    def _mask(self, name, message):
        if not self.is_mended:
            self._masked[name] = None
            self._facts.masked_until[name] = math.inf
        self.masks.add(place := self.outbox.send(message))
        return place
