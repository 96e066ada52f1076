"""PostgreSQL's row-level security, which holds even where a query forgets the tenant."""

from collections.abc import Callable
from typing import Any

from django.db import connection, migrations
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from tenants import scope
from tenants.errors import Refused

# A setting that was used in an earlier transaction reads as '', not NULL.
_TENANT = "NULLIF(current_setting('reco.tenant', true), '')::bigint"


def protect(table: str, *, directory: bool = False) -> migrations.RunPython:
    """The migration step that every tenant table needs."""

    def add_policy(apps: Any, editor: BaseDatabaseSchemaEditor) -> None:
        if editor.connection.vendor == "postgresql":
            # As a subquery the setting is read once a statement, not once a row.
            rule = f"tenant_id = (SELECT {_TENANT})"
            if directory:
                rule += f" OR (SELECT {_TENANT}) = {scope.EVERY_TENANT}"
            editor.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
            editor.execute(f"CREATE POLICY tenant ON {table} USING ({rule})")

    return migrations.RunPython(add_policy, migrations.RunPython.noop)


def scoped_sql(sql: str) -> str:
    """Sends the tenant with the statement. The setting ends with the transaction, so pooled connections are safe."""
    tenant_id = scope.current.get()
    return f"SET LOCAL reco.tenant = '{'' if tenant_id is None else tenant_id}'; {sql}"


def _send_tenant(execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: dict[str, Any]) -> Any:
    # Outside a scope, an open transaction may still carry the tenant of an earlier statement.
    needed = scope.current.get() is not None or context["connection"].in_atomic_block
    # A failed transaction accepts nothing but the rollback itself.
    if needed and not str(sql).startswith("ROLLBACK"):
        sql = scoped_sql(str(sql))
    return execute(sql, params, many, context)


def watch_connection(connection: BaseDatabaseWrapper, **_: Any) -> None:
    if connection.vendor == "postgresql" and _send_tenant not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _send_tenant)


def _first(sql: str) -> str | None:
    if connection.vendor != "postgresql":
        return None
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return row[0] if (row := cursor.fetchone()) else None


def refuse_exempt_role() -> None:
    """Also one that could become such a role with SET ROLE."""
    exempt = "SELECT current_user FROM pg_roles WHERE (rolsuper OR rolbypassrls) AND pg_has_role(oid, 'MEMBER')"
    if role := _first(exempt):
        raise Refused(
            "role_bypasses_row_security",
            f"The database role {role!r} can bypass row-level security, which keeps tenants apart. Use a role that is "
            "no superuser, has no BYPASSRLS, and is a member of none such. For a new database, run "
            "\"CREATE ROLE reco LOGIN PASSWORD '...'; CREATE DATABASE reco OWNER reco;\" in psql, "
            "and put that role and database in DATABASE_URL.",
        )


def refuse_open_tables() -> None:
    """Someone may have lifted a table's protection to look into it, and left it so."""
    lifted = "SELECT relname FROM pg_policy JOIN pg_class c ON c.oid = polrelid WHERE polname = 'tenant'"
    if table := _first(f"{lifted} AND NOT (relrowsecurity AND relforcerowsecurity)"):
        raise Refused(
            "row_security_is_off",
            f"Row-level security, which keeps tenants apart, is off for a table. As its owner, run "
            f'"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;" in psql.',
        )
