"""The few statements that run at every request, where the ORM and PostgreSQL's planner would take most of the time."""

import zlib
from typing import Any
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, connections
from psycopg2 import errors

from tenants.row_security import scoped_sql
from tenants.scope import current_tenant_id

# A kept plan must stay good when an import fills a table that was empty.
_PLAN_ONCE = "SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off; "
_prepared: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()  # By connection.


class Lookup:
    """SQL that both databases read. $1 is the tenant, and the values are $2 and on."""

    def __init__(self, sql: str) -> None:
        self._sql, self._sqlite = sql, sql.replace("$", "?")
        self._name = f"lookup_{zlib.crc32(sql.encode())}"

    def __call__(self, *values: Any) -> list[tuple[Any, ...]]:
        database, values = connections[DEFAULT_DB_ALIAS], (current_tenant_id(), *values)
        if database.connection is None:
            database.ensure_connection()
        with database.wrap_database_errors:
            if database.vendor == "sqlite":
                return list(database.connection.execute(self._sqlite, values))
            return self._from_postgresql(database.connection, values)

    def _from_postgresql(self, connection: Any, values: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        prepared, cursor = _prepared.setdefault(connection, set()), connection.cursor()
        while True:
            prepare = "" if self._name in prepared else f"PREPARE {self._name} AS {self._sql}; "
            try:
                cursor.execute(scoped_sql(f"{_PLAN_ONCE}{prepare}EXECUTE {self._name} %s"), [values])
            except (errors.InvalidSqlStatementName, errors.DuplicatePreparedStatement):
                prepared ^= {self._name}  # A pooler has handed over another of the server's connections.
            else:
                prepared.add(self._name)
                return list(cursor.fetchall())
