import tempfile
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

_MEMORY_BYTES = 150 * 2**20


class Spool:
    """Tables to read again and again. Past a budget they wait in a nameless file, which a crash cannot leave behind."""

    def __init__(self) -> None:
        self.rows = self.parts = 0
        self._tables: list[pa.Table | tuple[int, int]] = []
        self._bytes = 0
        self._file: IO[bytes] | None = None

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def add(self, table: pa.Table) -> None:
        self.rows += table.num_rows
        self.parts += 1
        self._bytes += table.nbytes
        if self._bytes <= _MEMORY_BYTES:
            self._tables.append(table)
            return
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        start = self._file.seek(0, 2)
        with pa.ipc.new_stream(self._file, table.schema) as stream:
            stream.write_table(table)
        self._tables.append((start, self._file.tell() - start))

    def __iter__(self) -> Iterator[pa.Table]:
        for part in self._tables:
            if isinstance(part, tuple):
                assert self._file
                self._file.seek(part[0])
                part = pa.ipc.open_stream(self._file.read(part[1])).read_all()
            yield part
