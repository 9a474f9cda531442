"""Apply each fix that `explain` offers to a fleet of its own, and see whether the subscription is then placed.

python -m tests.engine.fixes.run --seeds 0 500        many seeds; prints the fixes that do not help
python -m tests.engine.fixes.run --replay nodes 17    one trial, with every event and decision
"""

import argparse
import sys
from collections import Counter
from itertools import product
from typing import NamedTuple

from subsched.explain.verdicts import explain
from tests.engine.fixes.obstacles import obstructed
from tests.engine.fixes.wordings import ADVICE, apply
from tests.engine.oracle.generate import SHAPES


class Applied(NamedTuple):
    shape: str
    seed: int
    fix: str
    forms: list[str]
    was_running: bool
    reason: str  # of the last decision afterwards

    @property
    def helped(self):
        return self.reason == "Scheduled"

    def __str__(self):
        return f"{self.shape} {self.seed}: {self.reason} after: {self.fix}"


def apply_each(shape, seed, log=None):
    offered = explain(obstructed(shape, seed).scenario.engine, "Subscription/shop/web").fixes
    results = []
    for fix in (fix for fix in offered if not ADVICE.fullmatch(fix)):
        trial = obstructed(shape, seed, log)
        if log:
            log(f"# FIX: {fix}")
        was_running, forms = bool(trial.held), apply(trial, fix)
        trial.wait()
        results.append(Applied(shape, seed, fix, forms, was_running, trial.decision.reason))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 100), metavar=("FIRST", "END"))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--replay", nargs=2, metavar=("SHAPE", "SEED"))
    arguments = parser.parse_args()
    if arguments.replay:
        shape, seed = arguments.replay
        sys.exit(not all(one.helped for one in apply_each(shape, int(seed), print)))
    applied, useless = Counter(), Counter()
    for shape, seed in product(arguments.shapes, range(*arguments.seeds)):
        for one in apply_each(shape, seed):
            applied.update(set(one.forms))
            if not one.helped:
                useless.update(set(one.forms))
                print(one, flush=True)
    for form, count in sorted(applied.items()):
        print(f"{form:<15}{useless[form]} of {count} do not help")
    sys.exit(bool(useless))


if __name__ == "__main__":
    main()
