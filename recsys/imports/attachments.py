"""Tables kept with an import. They are rows of the database, so they commit with it or not at all."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.parquet
from django.db.models import QuerySet

from recsys.imports.models import Attachment

SKIPPED = "skipped"  # sheet, line, reason
SHARED_KEYS = "shared_keys"  # The file's event keys, if some of them were stored already.
REMOVED = "removed"  # The events that it cancelled or replaced.
CHANGES = "changes"  # model, ref, and for each changed field its values before and after
LISTED = "listed"  # model, ref and the fields given, for each item and customer in the file, changed or not

_SLICE = 1_000_000


def _packed(table: pa.Table) -> bytes:
    data = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, data, compression="zstd")
    return bytes(data.getvalue())


def _each(rows: QuerySet[Attachment]) -> Iterator[tuple[int, pa.Table]]:
    """One in memory at a time."""
    for pk in list(rows.order_by("id").values_list("id", flat=True)):
        for data in rows.filter(pk=pk).values_list("data", flat=True):
            yield pk, pyarrow.parquet.ParquetFile(pa.BufferReader(bytes(data))).read(use_threads=False)


def save(import_id: int, name: str, table: pa.Table) -> None:
    for start in range(0, table.num_rows, _SLICE):
        Attachment.objects.create(import_id=import_id, name=name, data=_packed(table.slice(start, _SLICE)))


def load(import_id: int, name: str) -> Iterator[pa.Table]:
    return (table for _, table in _each(Attachment.objects.filter(import_id=import_id, name=name)))


def rewrite(name: str, change: Callable[[pa.Table], pa.Table]) -> None:
    """Of every import."""
    for pk, table in _each(Attachment.objects.filter(name=name)):
        row, changed = Attachment.objects.filter(pk=pk), change(table)
        if not changed.num_rows:
            row.delete()
        elif not changed.equals(table):
            row.update(data=_packed(changed))
