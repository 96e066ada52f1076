"""The one way into a tenant's data. Outside `tenant_scope`, queries and writes on tenant tables raise."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, Final, Self, TypeVar

from django.db import models

EVERY_TENANT: Final = -1
current: ContextVar[int | None] = ContextVar("tenant", default=None)
Row = TypeVar("Row", bound="TenantModel")


class ScopeError(RuntimeError):
    """A programming error: tenant data was touched outside that tenant's scope."""


@contextmanager
def _opened(tenant_id: int) -> Iterator[None]:
    token = current.set(tenant_id)
    try:
        yield
    finally:
        current.reset(token)


def tenant_scope(tenant_id: int) -> AbstractContextManager[None]:
    if not isinstance(tenant_id, int) or tenant_id < 0:
        raise ScopeError(f"{tenant_id!r} is not a tenant id.")
    return _opened(tenant_id)


def directory_scope() -> AbstractContextManager[None]:
    """Opens the `directory` tables of every tenant, and no other table: for finding out which tenant to enter."""
    return _opened(EVERY_TENANT)


def current_tenant_id() -> int:
    tenant_id = current.get()
    if tenant_id is None or tenant_id == EVERY_TENANT:
        raise ScopeError("Tenant data can be used only inside tenant_scope().")
    return tenant_id


class TenantQuerySet(models.QuerySet[Row]):
    def bulk_create(self, objs: Iterable[Row], *args: Any, **options: Any) -> list[Row]:
        rows = list(objs)
        for row in rows:
            row.claim_for_scope()
        return super().bulk_create(rows, *args, **options)


class TenantManager(models.Manager[Row]):
    def get_queryset(self) -> TenantQuerySet[Row]:
        rows: TenantQuerySet[Row] = TenantQuerySet(self.model, using=self._db)
        if self.model.directory and current.get() == EVERY_TENANT:
            return rows
        return rows.filter(tenant_id=current_tenant_id())


class TenantModel(models.Model):
    directory: ClassVar[bool] = False

    # Each table's own indexes start with the tenant, so this column needs none.
    tenant = models.ForeignKey("tenants.Tenant", models.PROTECT, related_name="+", db_index=False)

    objects: ClassVar[TenantManager[Self]] = TenantManager()

    class Meta:
        abstract = True
        base_manager_name = "objects"  # Following a foreign key is scoped too.

    def save(self, *args: Any, **options: Any) -> None:
        self.claim_for_scope()
        super().save(*args, **options)

    def delete(self, *args: Any, **options: Any) -> tuple[int, dict[str, int]]:
        self.claim_for_scope()
        return super().delete(*args, **options)

    def claim_for_scope(self) -> None:
        if self.tenant_id is None:
            self.tenant_id = current_tenant_id()
        elif self.tenant_id != current_tenant_id():
            raise ScopeError(f"This {type(self).__name__} belongs to another tenant.")
