"""The division of one pod set, with a column for each candidate. HELD is what it had before.

LIMIT bounds PLACED, RANK breaks ties, and FORMER is the seats that are preferred because they were held.
"""

LIMIT, RANK, PLACED, WEIGHT, HELD, FORMER, COUNTED, SPARE, SEAT_FIELDS = range(9)
