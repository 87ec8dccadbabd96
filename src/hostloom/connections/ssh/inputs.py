"""A command's standard input, read piece by piece so that its size costs no memory."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from typing import IO, Any

Input = str | bytes | IO[Any] | Iterable[str | bytes] | AsyncIterable[str | bytes]

PIECE = 2**20


def checked_input(input: Input | None) -> Input:
    """Bytes, or else something that `pieces` can read."""
    if input is None or isinstance(input, str | bytes | bytearray | memoryview):
        return _as_bytes(input or b"")
    if isinstance(input, Mapping) or not isinstance(input, Iterable | AsyncIterable):
        raise TypeError(
            "input is text or bytes, an open file, or an iterable of pieces, "
            f"not {type(input).__name__}"
        )
    return input


async def pieces(input: Input) -> AsyncIterator[bytes]:
    if isinstance(input, bytes):
        for start in range(0, len(input), PIECE):
            yield input[start : start + PIECE]
    elif isinstance(input, AsyncIterable):
        async for piece in input:
            yield _as_bytes(piece)
    else:
        read = getattr(input, "read", None)
        source = iter(input) if read is None else iter(lambda: read(PIECE) or None, None)
        # On a thread: the caller's file or generator may block.
        while batch := await asyncio.to_thread(_next_batch, source):
            yield batch


def _next_batch(source: Iterable[str | bytes]) -> bytes:
    batch = bytearray()
    for piece in source:
        batch += _as_bytes(piece)
        if len(batch) >= PIECE:
            break
    return bytes(batch)


def _as_bytes(piece: object) -> bytes:
    if isinstance(piece, str):
        return piece.encode(errors="surrogateescape")
    if not isinstance(piece, bytes | bytearray | memoryview):
        raise TypeError(f"a piece of input is text or bytes, not {type(piece).__name__}")
    return bytes(piece)
