"""Reads events and the configuration from files."""

import os
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISDIR
from typing import BinaryIO

from subsched.model.config import Config
from subsched.model.config_text import read_config
from subsched.model.documents import JSON_SUFFIXES, YAML_SUFFIXES, OnError, OnSkip, read_events
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event

STANDARD_INPUT = "-"
_SUFFIXES = JSON_SUFFIXES + YAML_SUFFIXES
_BUFFER_BYTES = 1 << 16

PathName = str | os.PathLike[str]


def read_paths(
    paths: Iterable[PathName], *, on_skip: OnSkip = None, on_error: OnError = None
) -> Generator[Event, None, None]:
    """The events of files, folders and `-`, in order. The callbacks are those of `read_events`."""
    for name in list_files(paths):
        if name == STANDARD_INPUT:
            yield from read_events("standard input", sys.stdin.buffer, on_skip=on_skip, on_error=on_error)
        else:
            with _opened(name) as stream:
                yield from read_events(name, stream, on_skip=on_skip, on_error=on_error, read_ahead=stream.seekable())


def list_files(paths: Iterable[PathName]) -> list[str]:
    """Each folder is replaced by its files, sorted. A path that is missing is refused before anything is read."""
    files: list[str] = []
    for name in (os.fspath(path) for path in paths):
        with _refusing_os_errors(name):
            if name != STANDARD_INPUT and S_ISDIR(os.stat(name).st_mode):
                files += _files_in(Path(name))
            else:
                files.append(name)
    return files


def load_config(path: PathName | None) -> Config:
    if path is None:
        return Config()
    with _opened(os.fspath(path)) as stream:
        return read_config(os.fspath(path), stream)


def _files_in(folder: Path) -> list[str]:
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    files = sorted(str(path) for path in visible if path.suffix.lower() in _SUFFIXES and not path.is_dir())
    if not files:
        raise InvalidInput(f"{folder}: has no {', '.join(_SUFFIXES)} file in it")
    return files


@contextmanager
def _refusing_os_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"{name}: {error.strerror}") from None


@contextmanager
def _opened(name: str) -> Iterator[BinaryIO]:
    with _refusing_os_errors(name), open(name, "rb", _BUFFER_BYTES) as stream:
        yield stream
