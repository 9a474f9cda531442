"""Writing a file that only its owner can read, and that replaces an earlier one only once it is whole."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp
from typing import BinaryIO

from subsched.model.errors import InvalidInput


def check_destination(file: str) -> None:
    """So that a mistyped path is found before the work."""
    path = Path(file)
    if file != "-" and path.is_dir():
        raise InvalidInput(f"{file} is a folder: name a file")
    if not path.parent.is_dir():
        raise InvalidInput(f"there is no folder {path.parent}")


@contextmanager
def written_whole(file: str) -> Iterator[BinaryIO]:
    """`-`, a pipe and a device are written to as they are."""
    if file == "-" or (os.path.exists(file) and not os.path.isfile(file)):
        with open(sys.stdout.fileno() if file == "-" else file, "wb", closefd=file != "-") as out:
            yield out
        return
    path = Path(os.path.realpath(file))
    descriptor, staged = mkstemp(".partial", ".subsched-", path.parent)
    try:
        with open(descriptor, "wb") as out:
            yield out
            out.flush()
            os.fsync(descriptor)
        os.replace(staged, path)
    except BaseException:
        os.unlink(staged)
        raise
    if os.name == "posix":  # the new name outlasts a crash only once its folder is on disk
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
