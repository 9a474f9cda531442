"""Work in a forked process, which has the service's state without copying it, and can do it no harm.

Only the forking thread lives on there, so the work must need no other thread, no lock and no open file.
"""

import gc
import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

import anyio

Result = TypeVar("Result")

CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive it
READ_BYTES = 1 << 20
SPARE_SECONDS = 5


class ForkFailed(Exception):
    pass


async def in_a_fork(work: Callable[[], bytes], deadline_seconds: float) -> bytes:
    """If this is cancelled, the process is killed with those that it started. The deadline is for an orphan."""

    def detached() -> bytes:
        signal.alarm(int(deadline_seconds) + SPARE_SECONDS)
        return work()

    pid, reading = _start(detached, is_first=True)
    chunks = []
    try:
        while True:
            await anyio.wait_readable(reading)
            if not (chunk := os.read(reading, READ_BYTES)):
                break
            chunks.append(chunk)
    except BaseException:
        os.kill(pid, signal.SIGKILL)  # it may have no session yet
        raise
    finally:
        os.close(reading)
        with anyio.CancelScope(shield=True):
            status = await anyio.to_thread.run_sync(_reap, pid)
    _check(status)
    return b"".join(chunks)


def apart(work: Callable[[], Result]) -> Result:
    """For the work of `in_a_fork`: what this changes is gone afterwards."""
    seconds_left, _ = signal.getitimer(signal.ITIMER_REAL)

    def pickled() -> bytes:
        signal.setitimer(signal.ITIMER_REAL, seconds_left)
        return pickle.dumps(work())

    pid, reading = _start(pickled, is_first=False)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    _check(os.waitpid(pid, 0)[1])
    result: Result = pickle.loads(answer)
    return result


def _start(work: Callable[[], bytes], *, is_first: bool) -> tuple[int, int]:
    reading, writing = os.pipe()
    # Until the child has its own handlers, a signal to it would be passed to the service's loop.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if (pid := os.fork()) == 0:
            _run(work, writing, is_first=is_first)
    except OSError:
        os.close(reading)
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(writing)
    return pid, reading


def _run(work: Callable[[], bytes], writing: int, *, is_first: bool) -> NoReturn:
    status = 1
    try:
        gc.freeze()  # a collection would copy every page, and finalize what is the service's
        if is_first:
            os.setsid()  # away from a terminal's Ctrl-C
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
                signal.signal(number, signal.SIG_DFL)
        _close_all_but(writing)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        with open(writing, "wb") as pipe:
            pipe.write(work())
        status = 0
    except BaseException:
        os.write(2, traceback.format_exc().encode(errors="replace"))  # another thread may have held the stream's lock
    finally:
        os._exit(status)


def _close_all_but(kept: int) -> None:
    """A connection that the service closes must not stay open here."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2 and descriptor != kept:
            with suppress(OSError):
                os.close(descriptor)


def _reap(pid: int) -> int:
    """What it started is left to the first process of the system, and in a container that is this one."""
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # while it is not reaped, no other group can have its number
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    _, status = os.waitpid(pid, 0)
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-pid, 0)
    return status


def _check(status: int) -> None:
    if status:
        raise ForkFailed(os.waitstatus_to_exitcode(status))
