"""Tables kept with an import. They are rows of the database, so they commit with it or not at all."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet

from recsys.imports.models import Attachment

SKIPPED = "skipped"  # sheet, line, reason
SHARED_KEYS = "shared_keys"  # The file's event keys, if some of them were stored already.
REMOVED = "removed"  # The events that it cancelled or replaced.
CHANGES = "changes"  # model, ref, and for each changed field its values before and after
LISTED = "listed"  # model, ref and the fields given, for each item and customer in the file, changed or not

_SLICE = 1_000_000


def save(import_id: int, name: str, table: pa.Table) -> None:
    for start in range(0, table.num_rows, _SLICE):
        data = pa.BufferOutputStream()
        pyarrow.parquet.write_table(table.slice(start, _SLICE), data, compression="zstd")
        Attachment.objects.create(import_id=import_id, name=name, data=data.getvalue().to_pybytes())


def load(import_id: int, name: str) -> Iterator[pa.Table]:
    rows = Attachment.objects.filter(import_id=import_id, name=name).order_by("id")
    for pk in list(rows.values_list("id", flat=True)):
        yield pyarrow.parquet.ParquetFile(pa.BufferReader(bytes(rows.get(pk=pk).data))).read(use_threads=False)
