"""The bounds on what is accepted. Past one of them, input is refused with the limit named."""

MAX_RECORD_BYTES = 1 << 20
MAX_NESTING = 64
MAX_FEEDS = 1_000
MAX_SUBSCRIBERS = 1_000
MAX_TOPOLOGY_CONSTRAINTS = 64  # each is checked on every cluster for every replica that is placed singly
MAX_REPLICAS = 1_000_000
MAX_REBALANCED = 10_000  # the subscriptions that one Rebalance names
MAX_RESOURCE_NAMES = 128
MAX_AMOUNT = 2**63 - 1
MAX_QUANTITY_CHARACTERS = 64
MAX_NAME_CHARACTERS = 253
MAX_MESSAGE_CHARACTERS = 1_000  # a longer message of a Rejection, or reason of a Cordon, is cut
# In a file, a List may be this large, as long as each of its items is within the limit of a record.
MAX_LIST_BYTES = 64 << 20
