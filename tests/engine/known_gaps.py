"""The mark of the tests that the planner does not pass yet. An error other than a failed claim still fails them."""

import pytest

known_gap = pytest.mark.xfail(reason="the planner is greedy, and misses this", raises=AssertionError, strict=False)
