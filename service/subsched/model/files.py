"""Reads events and the configuration from files."""

import os
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from stat import S_ISDIR
from typing import BinaryIO

from subsched.model.config import Config
from subsched.model.config_text import read_config
from subsched.model.documents import JSON_SUFFIXES, YAML_SUFFIXES, OnError, OnSkip, read_events
from subsched.model.errors import InvalidInput
from subsched.model.names import first_few
from subsched.model.objects import Event
from subsched.model.reading import Reading

STANDARD_INPUT = "-"
_SUFFIXES = JSON_SUFFIXES + YAML_SUFFIXES
_BUFFER_BYTES = 1 << 16

PathName = str | os.PathLike[str]


def read_paths(
    paths: Iterable[PathName], *, on_skip: OnSkip = None, on_error: OnError = None, how: Reading | None = None
) -> Generator[Event, None, None]:
    """The events of files, folders and `-`, in order. The callbacks are those of `read_events`."""
    read = partial(read_events, on_skip=on_skip, on_error=on_error, how=how)
    for name in list_files(paths, how):
        if name == STANDARD_INPUT:
            yield from read("standard input", sys.stdin.buffer)
        else:
            with _opened(name) as stream:
                yield from read(name, stream, read_ahead=stream.seekable())


def list_files(paths: Iterable[PathName], how: Reading | None = None) -> list[str]:
    """Each folder is replaced by its files, sorted. A path that is missing is refused before anything is read."""
    names = [os.fspath(path) for path in paths]
    files: list[str] = []
    for name in names:
        with _refusing_os_errors(name):
            if name != STANDARD_INPUT and S_ISDIR(os.stat(name).st_mode):
                files += _files_in(Path(name), how or Reading(), names)
            else:
                files.append(name)
    return files


def load_config(path: PathName | None) -> Config:
    if path is None:
        return Config()
    with _opened(os.fspath(path)) as stream:
        return read_config(os.fspath(path), stream)


def _files_in(folder: Path, how: Reading, given: list[str]) -> list[str]:
    seen = {folder.resolve()}
    if how.recursive:
        files, passed_over = list(_walk(folder, seen)), []
    else:
        entries = _entries(folder)
        files = [str(path) for path in entries if _is_event_file(path)]
        if subfolders := [path for path in entries if os.path.isdir(path)]:
            seen.update(Path(name).resolve() for name in given if os.path.isdir(name))
        passed_over = [path.name for path in subfolders if _has_more(path, seen)]
    advice = f"add -R to read its subfolders too ({first_few(passed_over)})" if passed_over else ""
    if not files:
        raise InvalidInput(f"{folder}: has no {', '.join(_SUFFIXES)} file in it" + f"; {advice}" * bool(advice))
    if advice:
        how.warnings.add(f"{folder}: only the files directly in it are read; {advice}", "subfolders")
    return files


def _walk(folder: Path, seen: set[Path]) -> Iterator[str]:
    """In order of name, depth first. Links are followed, but into no folder twice, so a loop of them ends."""
    ahead = _entries(folder)[::-1]
    while ahead:
        with _refusing_os_errors(str(path := ahead.pop())):
            if _is_event_file(path):
                yield str(path)
            elif path.is_dir() and (real := path.resolve()) not in seen:
                seen.add(real)
                ahead += _entries(path)[::-1]


def _has_more(folder: Path, seen: set[Path]) -> bool:
    with suppress(InvalidInput, OSError):  # it was not asked for, so it need not be readable
        return (real := folder.resolve()) not in seen and any(_walk(folder, seen | {real}))
    return False


def _entries(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=str)


def _is_event_file(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_dir()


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
