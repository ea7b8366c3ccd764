"""Values as the store keeps them."""

import threading
from hashlib import blake2b

import orjson
import zstandard

# Level 1, less its search for short repeats: a fiftieth larger, and an eighth quicker.
_FOR_PROSE = zstandard.ZstdCompressionParameters.from_level(1, min_match=7)


class _Codecs(threading.local):
    """A zstd context is costly to make and cannot be shared between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(compression_params=_FOR_PROSE).compress
        self.compress_quickly = zstandard.ZstdCompressor(level=-1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def pack(data: bytes) -> bytes:
    return _codecs.compress(data)


def pack_quickly(data: bytes) -> bytes:
    """For what is kept only seconds: a third larger, in half the time there and back."""
    return _codecs.compress_quickly(data)


def unpack(data: bytes) -> bytes:
    return _codecs.decompress(data)


def json_text(value: object) -> str:
    return orjson.dumps(value).decode()


def digest(*parts: str, size: int = 16) -> bytes:
    return blake2b(ascii(parts).encode(), digest_size=size).digest()


def clipped(text: str, length: int) -> str:
    """Text that fits an index and a label. Values that differ stay different, and PostgreSQL gets no NUL."""
    if len(text) <= length and text.isprintable():
        return text
    start = "".join(letter if letter.isprintable() else "?" for letter in text[: length - 9])
    return f"{start}~{digest(text, size=4).hex()}"
