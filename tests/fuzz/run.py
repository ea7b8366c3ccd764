"""Fuzzes decoding and conversion: `pip install atheris`, then `python -m tests.fuzz.run -max_total_time=600`.

Keep what it finds in `tests/fuzz/crashes/`, where the tests replay it.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["converters"]):
    from tests.converters import recordings
    from tests.fuzz import targets


def seeds():
    for number, name in enumerate(recordings.NAMES):
        yield b"\4" + number.to_bytes(2) + bytes(range(number, number + 16))
        yield b"\6" + bytes([number, number]) + bytes(range(number, number + 48))
        for _, logs, data in recordings.singles(name)[-2:]:
            yield (b"\2" if logs else b"\0") + data
    for path in recordings.FOLDER.glob("*/*/*.jsonl.gz"):
        yield b"\1" + gzip.decompress(path.read_bytes()).splitlines()[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, "-max_len=16384", "-timeout=10", corpus], targets.run)
        atheris.Fuzz()
