"""A scheduler with a drawn fleet, and the books that the oracle keeps of it from the decisions alone."""

import json
from collections import Counter
from random import Random

from tests.engine.oracle import generate, wire
from tests.engine.oracle.problem import Problem, shown
from tests.scenario import Scenario, deleted

PARKED_SECONDS = 60  # longer than all backoffs together, and than a grace period


class Trial:
    """The subscription under test is `web`, and is not sent yet. With `grows`, a smaller version of it runs."""

    def __init__(self, seed, shape, *, grows, priority=0, log=None):
        self.random, self.log = Random(f"{shape} {seed}"), log
        self.scenario = Scenario()
        self.subscriptions, self.placements, self._documents = {}, {}, []
        self.fleet, self.web = generate.draw(self.random, shape, priority)
        if self.web.group:
            self.send()
            self.send_documents(wire.fellow_document(self.fleet, self.web))
        if grows:
            self.send(generate.smaller(self.random, self.web))
            if self.decision.phase != "Scheduled":
                self.delete("web")
        generate.tighten(self.random, self.fleet, self.web, self.held)

    @property
    def decision(self):
        return self.scenario["web"]

    @property
    def held(self):
        return self.placements.get("web", Counter())

    @property
    def neighbours(self):
        return [subscription for name, subscription in self.subscriptions.items() if name != "web"]

    def problem(self):
        """That of `web`, as things stand."""
        load, cost = Counter(), Counter()
        for other in self.neighbours:
            load += other.load(self.placements[other.name])
            if other.namespace == self.web.namespace:
                cost += other.cost(self.placements[other.name])
        return Problem(self.fleet, self.web, self.held, load, cost)

    def send(self, *subscriptions):
        """Send these, and what has changed in the fleet. Nothing else is sent, so that a wake-up has no other cause."""
        before, self._documents = self._documents, wire.fleet_documents(self.fleet)
        changed = [document for document in self._documents if document not in before]
        self.subscriptions |= {subscription.name: subscription for subscription in subscriptions}
        return self.send_documents(*changed, *map(wire.subscription_document, subscriptions))

    def delete(self, name):
        return self.send_documents(deleted(wire.subscription_document(self.subscriptions.pop(name))))

    def send_documents(self, *documents):
        for document in documents if self.log else ():
            self.log(json.dumps({"time": self.scenario.simulation.now} | _as_event(document)))
        return self._book(self.scenario.send(*documents))

    def wait(self, seconds=PARKED_SECONDS):
        return self._book(self.scenario.until(self.scenario.simulation.now + seconds))

    def crowd(self, tries, priorities):
        """Add neighbours. One that does not fit is deleted, so that `web` alone waits."""
        for at in range(tries):
            other = generate.neighbour(self.random, f"other-{at}", self.fleet, self.random.choice(priorities))
            self.send(other)
            if self.scenario[other.name].phase != "Scheduled":
                self.delete(other.name)

    def _book(self, decisions):
        for decision in decisions:
            name = wire.last_name(decision.subscription)
            self.placements[name] = Counter() if decision.phase == "Deleted" else wire.placement_of(decision)
            if self.log:
                nominated = f", nominated for {shown(wire.nomination_of(decision))}" if decision.nomination else ""
                state = f"{decision.phase} ({decision.reason})"
                self.log(f"# {name} is {state} with {shown(self.placements[name])}{nominated}. {decision.message}")
        return decisions


def _as_event(document):
    return document if "object" in document else {"type": "MODIFIED", "object": document}
