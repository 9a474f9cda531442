class Violation(AssertionError):
    pass


def require(holds, what, *about):
    """What it is about is rendered only on failure."""
    if not holds:
        raise Violation(": ".join(map(str, (what, *about))))
