"""The scheduler against the brute-force oracle.

python -m tests.engine.oracle.run --seeds 0 500              many seeds; prints what fails, and how often
python -m tests.engine.oracle.run --replay grows nodes 17    one trial, with every event and decision
"""

import argparse
import sys
from collections import Counter
from itertools import product

from tests.engine.oracle.claims import FEWEST
from tests.engine.oracle.generate import ALL_SHAPES
from tests.engine.oracle.stories import STORIES, play


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", nargs=2, type=int, default=(0, 100), metavar=("FIRST", "END"))
    parser.add_argument("--stories", nargs="+", choices=STORIES, default=STORIES)
    parser.add_argument("--shapes", nargs="+", choices=ALL_SHAPES, default=ALL_SHAPES)
    parser.add_argument("--replay", nargs=3, metavar=("STORY", "SHAPE", "SEED"))
    arguments = parser.parse_args()
    if arguments.replay:
        sys.exit(any(play(*arguments.replay, log=print).values()))
    applied, broken = Counter(), Counter()
    for story, shape, seed in product(arguments.stories, arguments.shapes, range(*arguments.seeds)):
        try:
            verdicts = play(story, shape, seed)
        except Exception as error:
            verdicts = {"nothing raises": repr(error)}
        for claim, complaint in verdicts.items():
            applied[story, claim] += 1
            if complaint:
                broken[story, claim] += 1
                print(f"{story} {shape} {seed}: {claim}: {complaint}", flush=True)
    for (story, claim), trials in applied.items():
        print(f"{story:<17}{claim:<58}broken in {broken[story, claim]} of {trials}")
    sys.exit(any(claim != FEWEST for _, claim in broken))  # that one is measured, and not promised


if __name__ == "__main__":
    main()
