"""Reading a copy of profile format 2, whole, into memory. Its first `sync` writes it in today's format.

Its word index was tantivy's, and is not read: the index is made again from the rows.
"""

import json
import re
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from queryveil.copy.segments.codec import Codec
from queryveil.copy.segments.commit import Coding, Commit, Entry
from queryveil.copy.segments.generation import Generation
from queryveil.copy.segments.postings import MOST_ROWS
from queryveil.copy.segments.rows import PackedRow, decompressor_for, to_bytes
from queryveil.copy.segments.segment import Segment, pack_segment

_BITS = 6
_BATCH = 4096


class _Generation(Generation):
    def order(self) -> NDArray[np.uint32]:
        """As the rows lie, which is by id."""
        return np.arange(len(self.live), dtype=np.uint32)


def folder_of(pointer: Path) -> Path:
    """Raises `OSError` or `ValueError`, as `read` does."""
    return pointer.with_name(_read_pointer(pointer)[0])


def files_of(pointer: Path) -> list[Path]:
    """Those that hold data: tantivy's locks, and what a file manager leaves, begin with a dot."""
    return [path for path in sorted(folder_of(pointer).rglob("[!.]*")) if path.is_file()]


def read(pointer: Path) -> Generation:
    name, synced, expected = _read_pointer(pointer)
    folder, checksum = pointer.with_name(name), 0
    settings = json.loads((folder / "edition.json").read_bytes())
    for path in files_of(pointer):
        checksum = zlib.crc32(path.read_bytes(), checksum)
    if checksum != expected:
        raise ValueError
    coding, passed = Coding.load(settings | {"bits": _BITS}), folder / "passed.bin"
    segments = _segments(folder, coding)
    entries = tuple(Entry(f"{name}/{number}") for number in range(len(segments)))
    commit = Commit(
        entries, synced, coding, settings["words"], passed.read_bytes() if passed.exists() else None
    )
    return _Generation(commit, segments)


def _read_pointer(pointer: Path) -> tuple[str, float, int]:
    match json.loads(pointer.read_bytes()):
        case {"edition": str(name), "synced": int(synced) | float(synced), "checksum": int(checksum)}:
            if re.fullmatch(r"[0-9a-f]{16}-[0-9a-f]{16}", name):
                return name, synced, checksum
    raise ValueError


def _codes(folder: Path, codec: Codec) -> NDArray[Any]:
    """They were kept as a plane of bits for each binary digit."""
    width, lengths = -(-codec.dimension // 8), np.fromfile(folder / "length.bin", "<f4")
    signs = np.fromfile(folder / "signs.bin", np.uint8).reshape(len(lengths), 1, width)
    details = np.fromfile(folder / "details.bin", np.uint8).reshape(len(lengths), _BITS - 1, width)
    codes = np.empty(len(lengths), codec.dtype)
    for start in range(0, len(codes), _BATCH):
        some = slice(start, start + _BATCH)
        planes = np.unpackbits(np.hstack([signs[some], details[some]]), axis=2, count=codec.dimension)
        levels = sum(planes[:, plane] << (_BITS - 1 - plane) for plane in range(_BITS))
        codes[some] = codec.codes(np.asarray(levels, np.int8) - 2 ** (_BITS - 1), lengths[some])
    return codes


def _segments(folder: Path, coding: Coding) -> list[Segment]:
    codes = _codes(folder, coding.codec)
    decompress, segments = decompressor_for((folder / "dictionary.bin").read_bytes()).decompress, []
    try:
        address = f"{(folder / 'rows.sqlite').absolute().as_uri()}?immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as database:
            rows = database.execute("SELECT number, id, mark, content FROM rows ORDER BY number")
            while some := rows.fetchmany(MOST_ROWS):
                records = [
                    PackedRow(
                        id_, row_hash, b"[%s,%s" % (to_bytes(id_), decompress(row)[1:]), codes[n].tobytes()
                    )
                    for n, id_, row_hash, row in some
                ]
                segments.append(Segment.in_memory(pack_segment(records, None)))
    except sqlite3.Error:
        raise ValueError from None
    return segments
