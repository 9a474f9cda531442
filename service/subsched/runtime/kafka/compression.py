"""Expanding a compressed batch within a bound, and as leniently as the broker that accepted it."""

import mmap
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import cramjam

MAX_EXPANDED_BYTES = 64 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16
_LZ4_HAS_BLOCK_CHECKSUMS, _LZ4_HAS_SIZE, _LZ4_IS_STORED = 0x10, 0x08, 1 << 31
_LZ4_MAX_RATIO = 255
_ZSTD_SMALL_BYTES, _ZSTD_USUAL_RATIO = 8192, 32
_TOO_LARGE = f"it expands to more than {MAX_EXPANDED_BYTES >> 20} MiB"


class Unreadable(Exception):
    """The message says what is wrong with the batch."""


def expand(codec: int, data: bytes) -> bytes:
    if codec not in _CODECS:
        raise Unreadable(f"its compression, number {codec}, is unknown")
    name, pieces = _CODECS[codec]
    try:
        return _joined(pieces(data))
    except (cramjam.DecompressionError, zlib.error, struct.error, IndexError) as error:
        raise Unreadable(f"its {name} data is malformed ({error})") from None


def _joined(pieces: Iterable[bytes]) -> bytes:
    kept, size = [], 0
    for piece in pieces:
        if (size := size + len(piece)) > MAX_EXPANDED_BYTES:
            raise Unreadable(_TOO_LARGE)
        kept.append(piece)
    return b"".join(kept)


def _gzip(data: bytes) -> Iterator[bytes]:
    """There may be several members. What follows the last is ignored."""
    step, position = 1 << 14, 0  # a step expands a thousand times at most
    while data.startswith(_GZIP_MAGIC, position):
        member = zlib.decompressobj(wbits=zlib.MAX_WBITS + 16)
        while not member.eof and (piece := data[position : position + step]):
            yield member.decompress(piece)
            position += len(piece) - len(member.unused_data)


def _snappy(data: bytes) -> Iterator[bytes]:
    """One bare block, or Xerial's framing, whose header may have any version and may come again."""
    if not data.startswith(_XERIAL_MAGIC):
        yield _snappy_block(data)
        return
    position = 0
    while position + 4 <= len(data):
        if data.startswith(_XERIAL_MAGIC, position):
            position += _XERIAL_HEADER_BYTES
        else:
            (size,) = struct.unpack_from(">I", data, position)
            yield _snappy_block(data[position + 4 : position + 4 + size])
            position += 4 + size


def _snappy_block(block: bytes) -> bytes:
    if cramjam.snappy.decompress_raw_len(block) > MAX_EXPANDED_BYTES:
        raise Unreadable(_TOO_LARGE)
    return bytes(cramjam.snappy.decompress_raw(block))


def _lz4(data: bytes) -> Iterator[bytes]:
    """Block by block, since a broker checks neither a frame's size and checksum, nor what follows it."""
    flags, largest = data[4], 1 << (8 + 2 * (data[5] >> 4 & 7))
    position = 15 if flags & _LZ4_HAS_SIZE else 7
    while size := struct.unpack_from("<I", data, position)[0]:
        end = position + 4 + (size & ~_LZ4_IS_STORED)
        block = data[position + 4 : end]
        if not size & _LZ4_IS_STORED:
            scratch = bytearray(min(largest, _LZ4_MAX_RATIO * len(block)))
            del scratch[cramjam.lz4.decompress_block_into(block, scratch, output_len=len(scratch)) :]
            block = bytes(scratch)
        yield block
        position = end + (4 if flags & _LZ4_HAS_BLOCK_CHECKSUMS else 0)


def _zstd(data: bytes) -> tuple[bytes]:
    if len(data) < _ZSTD_SMALL_BYTES:  # for which mapping memory would take longer than the work
        small = bytearray(_ZSTD_USUAL_RATIO * len(data))
        with suppress(cramjam.DecompressionError):
            return (bytes(small[: cramjam.zstd.decompress_into(data, small)]),)
    with mmap.mmap(-1, MAX_EXPANDED_BYTES) as scratch:  # only the pages that are written take memory
        try:
            size = cramjam.zstd.decompress_into(data, scratch)
        except cramjam.DecompressionError as error:
            if "whole buffer" in str(error):
                raise Unreadable(_TOO_LARGE) from None
            raise
        return (scratch[:size],)


_CODECS: dict[int, tuple[str, Callable[[bytes], Iterable[bytes]]]] = {
    1: ("gzip", _gzip),
    2: ("snappy", _snappy),
    3: ("lz4", _lz4),
    4: ("zstd", _zstd),
}
