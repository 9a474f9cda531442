"""A column for each candidate, in name order. BONUS is the weighted scores that do not depend on load.

From DOMAINS on, each topology constraint numbers their values of its label. BY_DOMAIN sorts the columns by those,
by the one with the fewest values first.
"""

ROW, STATIC_WEIGHT, TIER, BONUS, HASH, BY_DOMAIN, DOMAINS = range(7)
