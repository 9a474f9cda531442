"""The sender's faults, as opposed to the scheduler's own."""


class InvalidInput(ValueError):
    """An event, file or setting is refused. The message names the cause, and the field where there is one."""
