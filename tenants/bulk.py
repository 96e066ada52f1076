"""Many rows in and out of a tenant's table, as Arrow tables. The one place where the two databases differ."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.csv
from django.core.exceptions import EmptyResultSet
from django.db import connection, transaction
from django.db.models import QuerySet

from tenants.row_security import scoped_sql
from tenants.scope import TenantModel, current_tenant_id

_COPY_FROM_ROWS = 200  # Below this, creating a staging table costs more than COPY saves.
_SLICE = 50_000


def insert(model: type[TenantModel], rows: pa.Table, *, unique: str, replace: bool = False) -> int:
    """Inserts rows in order and returns how many were written. Column names are the table's; JSON comes as text.

    A row whose `unique` value the tenant already has is left out or, with `replace`, overwrites the stored one.
    """
    quote = connection.ops.quote_name
    table, names = quote(model._meta.db_table), [quote(name) for name in rows.column_names]
    tenant, columns = current_tenant_id(), ", ".join(names)
    action = "UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in names) if replace else "NOTHING"

    def statement(source: str) -> str:
        return (
            f"INSERT INTO {table} (tenant_id, {columns}) {source} ON CONFLICT (tenant_id, {quote(unique)}) DO {action}"
        )

    def values(part: pa.Table, placeholder: str) -> tuple[str, list[Any]]:
        row = f"({tenant}, {', '.join([placeholder] * len(names))})"
        return row, [column.to_pylist() for column in part.columns]

    if not rows.num_rows:
        return 0
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            written = 0
            with large_load(rows.num_rows), connection.wrap_database_errors:
                for start in range(0, rows.num_rows, _SLICE):
                    row, lists = values(rows.slice(start, _SLICE), "?")
                    done = connection.connection.executemany(statement(f"VALUES {row}"), zip(*lists, strict=True))
                    written += done.rowcount
            return written
        if rows.num_rows < _COPY_FROM_ROWS:
            row, lists = values(rows, "%s")
            parameters = list(chain.from_iterable(zip(*lists, strict=True)))
            cursor.execute(statement("VALUES " + ", ".join([row] * rows.num_rows)), parameters)
            return cursor.rowcount
        # Row-level security forbids COPY into the table itself.
        cursor.execute(f"CREATE TEMPORARY TABLE staged AS SELECT {columns} FROM {table} WITH NO DATA")
        text = io.BytesIO()
        pyarrow.csv.write_csv(rows, text, pyarrow.csv.WriteOptions(include_header=False))
        text.seek(0)
        with connection.wrap_database_errors:
            cursor.copy_expert("COPY staged FROM STDIN (FORMAT csv)", text, size=2**20)
        cursor.execute(statement(f"SELECT {tenant}, {columns} FROM staged"))
        written = cursor.rowcount
        cursor.execute("DROP TABLE staged")
        return written


@contextmanager
def large_load(rows: int) -> Iterator[None]:
    """Around the inserts of one load. Index pages are hit at random, so SQLite needs more than its 2 MB of cache."""
    if connection.vendor != "sqlite" or rows < _SLICE:
        yield
        return
    database = connection.connection
    (before,) = database.execute("PRAGMA cache_size").fetchone()
    database.execute("PRAGMA cache_size = -400000")
    try:
        yield
    finally:
        database.execute(f"PRAGMA cache_size = {before}")


def read(rows: QuerySet[Any], schema: pa.Schema) -> pa.Table:
    """The schema names the fields or annotations to read. JSON comes as text."""
    try:
        sql, parameters = rows.values_list(*schema.names).query.sql_with_params()
    except EmptyResultSet:
        return schema.empty_table()
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute(sql, parameters)
            stored = pa.struct(schema)
            parts = [pa.array(part, stored) for part in iter(lambda: cursor.fetchmany(_SLICE), [])]
            return pa.Table.from_struct_array(pa.chunked_array(parts or [[]], stored))
        text = io.BytesIO()
        with connection.wrap_database_errors:
            query = cursor.mogrify(sql, parameters).decode()
            cursor.copy_expert(scoped_sql(f"COPY ({query}) TO STDOUT (FORMAT csv)"), text)
    if not text.tell():
        return schema.empty_table()
    return pyarrow.csv.read_csv(
        pa.BufferReader(text.getbuffer()),
        pyarrow.csv.ReadOptions(column_names=schema.names, block_size=2**23),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=schema,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            true_values=["t"],
            false_values=["f"],
        ),
    )


def matching(rows: QuerySet[Any], field: str, wanted: Sequence[Any]) -> Iterator[QuerySet[Any]]:
    """The rows whose field is one of the wanted values, in as many querysets as that takes."""
    step = 20_000  # SQLite takes at most 32,766 parameters.
    return (rows.filter(**{f"{field}__in": wanted[at : at + step]}) for at in range(0, len(wanted), step))


def read_matching(rows: QuerySet[Any], field: str, wanted: Sequence[Any], schema: pa.Schema) -> pa.Table:
    """`read`, of the rows whose field is one of the wanted values, however many those are."""
    parts = [read(some, schema) for some in matching(rows, field, wanted)]
    return pa.concat_tables(parts) if parts else schema.empty_table()
