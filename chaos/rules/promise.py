"""How a check fails."""


class BrokenPromise(AssertionError):
    pass


def require(holds: object, what: str, *about: object) -> None:
    """What it is about is rendered only on failure."""
    if not holds:
        raise BrokenPromise(": ".join(map(str, (what, *about))))
